package apiserver

import (
	"context"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/connrotation"

	"github.com/master/master/internal/files/descriptors"
)

// drainTime is how long requests have to finish once an attempt is cancelled.
// Upstream would wait a minute for a client that sends nothing.
const drainTime = 1500 * time.Millisecond

// listener is the API server's listener. Upstream panics if Accept fails before it has
// begun to shut down, so after sever, Accept blocks until upstream calls Close.
type listener struct {
	net.Listener
	connections *connrotation.ConnectionTracker

	// closed is closed by upstream, when it expects Accept to fail.
	closed    chan struct{}
	closeOnce sync.Once
	severed   atomic.Bool
}

// listen opens the port, and severs it drainTime after ctx ends.
func listen(ctx context.Context, address net.IP, port int) (*listener, error) {
	socket, err := new(net.ListenConfig).Listen(ctx, "tcp", net.JoinHostPort(address.String(), strconv.Itoa(port)))
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: descriptors.Limit(socket), connections: connrotation.NewConnectionTracker(), closed: make(chan struct{})}
	context.AfterFunc(ctx, func() { time.AfterFunc(drainTime, l.sever) })
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	if err == nil {
		return l.connections.Track(connection), nil
	}
	if l.severed.Load() {
		<-l.closed
	}
	return nil, err
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	_ = l.Listener.Close() // sever may have been first
	return nil
}

// sever frees the port for the next attempt and closes every connection.
func (l *listener) sever() {
	l.severed.Store(true)
	_ = l.Listener.Close() // upstream may have been first
	l.connections.CloseAll()
}
