package descriptors

import "net"

// Limit returns a listener that closes a new connection at once when the process has no
// descriptor to spare. It never refuses a connection from this process.
func Limit(socket net.Listener) net.Listener { return &listener{Listener: socket, budget: process} }

type listener struct {
	net.Listener
	budget *budget
	// open counts its connections. The budget's mu guards it.
	open int
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if admitted := l.budget.admit(l, conn); admitted != nil {
			return admitted, nil
		}
		conn.Close()
	}
}

// connection has a place in the budget until it is closed.
type connection struct {
	net.Conn
	port   *listener
	serial uint64
	fd     int
}

func (c *connection) Close() error {
	// The place is freed first, because the descriptor may be reused as soon as it is closed.
	b := c.port.budget
	b.mu.Lock()
	b.remove(c)
	b.mu.Unlock()
	return c.Conn.Close()
}
