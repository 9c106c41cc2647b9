package harness

import (
	"io"
	"net"
	"sync"
	"testing"

	"k8s.io/client-go/util/connrotation"
)

// Proxy is a TCP proxy in front of a loopback port, which can stall or cut traffic.
type Proxy struct {
	// Address is where it listens.
	Address string

	connections *connrotation.ConnectionTracker
	changed     *sync.Cond
	stalled     bool
	cut         bool
}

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
func (p *Proxy) Stall() { p.set(true, false) }

// Cut hangs up on every connection until Restore.
func (p *Proxy) Cut() {
	p.set(false, true)
	p.connections.CloseAll()
}

// Restore lets traffic through again.
func (p *Proxy) Restore() { p.set(false, false) }

func (p *Proxy) set(stalled, cut bool) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.stalled, p.cut = stalled, cut
	p.changed.Broadcast()
}

// passable waits out a stall.
func (p *Proxy) passable() bool {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.stalled {
		p.changed.Wait()
	}
	return !p.cut
}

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
