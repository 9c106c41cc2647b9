package descriptors

import (
	"net"
	"strings"
	"testing"
)

// visitor is a connection that no socket of this process has made.
type visitor struct {
	net.Conn
	closed bool
}

func (*visitor) LocalAddr() net.Addr  { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 1} }
func (*visitor) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 2} }
func (v *visitor) Close() error       { v.closed = true; return nil }

// fill offers visitors until one is refused, and returns those that are admitted.
func fill(port *listener) (admitted []*connection) {
	for range 3000 {
		conn := port.budget.admit(port, &visitor{})
		if conn == nil {
			break
		}
		admitted = append(admitted, conn.(*connection))
	}
	return admitted
}

func TestBudgetFollowsTheLimit(t *testing.T) {
	limit, own := 1024, 100
	var b *budget
	b = newBudget(func() int { return limit }, func() (int, error) { return own + len(b.accepted), nil })
	if err := b.review(); err != nil {
		t.Fatalf("with no connections: %v", err)
	}
	api, status := &listener{budget: b}, &listener{budget: b}
	first := fill(api)
	if want := 1024 - startingNeed - minHeadroom; len(first) != want {
		t.Fatalf("%d connections are admitted, want %d", len(first), want)
	}
	if got := len(fill(status)); got != guaranteed {
		t.Errorf("another port gets %d connections", got)
	}
	for _, c := range first[1 : guaranteed+2] {
		c.Close()
		c.Close()
	}
	if got := len(fill(api)); got != 1 {
		t.Errorf("%d connections are admitted to one free place", got)
	}

	limit, own = 800, 600
	if err := b.review(); err == nil || !strings.Contains(err.Error(), "limit of 800") {
		t.Errorf("the report: %v", err)
	}
	if len(b.accepted) != limit-own-minHeadroom || status.open != guaranteed || first[0].Conn.(*visitor).closed || !first[len(first)-1].Conn.(*visitor).closed {
		t.Errorf("%d connections are left, %d on the other port, or the newest were not closed first", len(b.accepted), status.open)
	}
}

func TestOwnConnectionsAreNeverRefused(t *testing.T) {
	b := newBudget(func() int { return minHeadroom }, countOpen)
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer socket.Close()
	port := &listener{Listener: socket, budget: b}
	fill(port)
	client, err := net.Dial("tcp", socket.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	conn, err := socket.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if b.admit(port, conn) == nil {
		t.Error("a connection from this process is refused")
	}
}
