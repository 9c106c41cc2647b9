package harness

import (
	"io"
	"net"
	"sync"
	"testing"

	"k8s.io/client-go/util/connrotation"
)

// Proxy is a TCP proxy in front of a loopback port, which can stall, cut or reset traffic.
type Proxy struct {
	// Address is where it listens.
	Address string

	connections *connrotation.ConnectionTracker
	changed     *sync.Cond
	state       proxyState
}

type proxyState int

const (
	forwarding proxyState = iota
	stalled
	cut
	reset
)

// NewProxy forwards to a port until the test ends.
func NewProxy(t testing.TB, port int) *Proxy {
	p := &Proxy{Address: Loopback(Port(t)), connections: connrotation.NewConnectionTracker(), changed: sync.NewCond(new(sync.Mutex))}
	listener, err := net.Listen("tcp", p.Address)
	Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			running.Go(func() { p.forward(p.connections.Track(client), port) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		p.Cut()
		running.Wait()
	})
	return p
}

// Stall holds all traffic, and delivers it late, at Restore.
func (p *Proxy) Stall() { p.set(stalled) }

// Cut hangs up on every connection until Restore.
func (p *Proxy) Cut() {
	p.set(cut)
	p.connections.CloseAll()
}

// Reset hangs up on every client, as a load balancer that restarts does. Clients can connect
// again at once. The server is not told until Restore, so it carries on with their requests.
func (p *Proxy) Reset() {
	p.set(reset)
	p.connections.CloseAll()
}

// Restore lets traffic through again.
func (p *Proxy) Restore() { p.set(forwarding) }

func (p *Proxy) set(state proxyState) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.state = state
	p.changed.Broadcast()
}

// outwait waits while the proxy is in a state, and returns the state that it is in then.
func (p *Proxy) outwait(state proxyState) proxyState {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.state == state {
		p.changed.Wait()
	}
	return p.state
}

func (p *Proxy) passable() bool { return p.outwait(stalled) != cut }

func (p *Proxy) forward(client net.Conn, port int) {
	defer client.Close()
	if !p.passable() {
		return
	}
	server, err := net.Dial("tcp", Loopback(port))
	if err != nil {
		return
	}
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		copying.Go(func() {
			_, _ = io.Copy(gate{p, ends[0]}, ends[1]) // either end may hang up
			client.Close()
			p.outwait(reset)
			server.Close()
		})
	}
	copying.Wait()
}

type gate struct {
	proxy *Proxy
	to    io.Writer
}

func (g gate) Write(data []byte) (int, error) {
	if !g.proxy.passable() {
		return 0, net.ErrClosed
	}
	return g.to.Write(data)
}
