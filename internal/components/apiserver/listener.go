package apiserver

import (
	"context"
	"net"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/util/connrotation"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/files/descriptors"
)

const (
	// drainTime is how long requests have to finish once the server is told to stop.
	// Upstream would wait a minute for a client that sends nothing.
	drainTime = 1500 * time.Millisecond
	// flushTime is how long the last responses have to leave the server's buffers.
	flushTime = 100 * time.Millisecond
	// firstRequestTimeout is how long a hand-over waits for the first request on a new connection.
	firstRequestTimeout = time.Second
	handOverPoll        = 25 * time.Millisecond
)

// listener is the API server's listener. Upstream panics if Accept fails before it has
// begun to shut down, so after stopAccepting, Accept blocks until upstream calls Close.
type listener struct {
	net.Listener
	port        components.SecurePort
	connections *connrotation.ConnectionTracker
	// silent holds when each connection was accepted, by remote address, until its first request.
	silent sync.Map

	// closed is closed by upstream, when it expects Accept to fail.
	closed    chan struct{}
	closeOnce sync.Once
	stopped   atomic.Bool
}

func listen(ctx context.Context, port components.SecurePort, address net.IP, number int) (*listener, error) {
	socket, err := port.Listen(ctx, net.JoinHostPort(address.String(), strconv.Itoa(number)))
	if err != nil {
		return nil, err
	}
	return &listener{Listener: descriptors.Limit(socket), port: port, connections: connrotation.NewConnectionTracker(), closed: make(chan struct{})}, nil
}

func (l *listener) Accept() (net.Conn, error) {
	connection, err := l.Listener.Accept()
	if err == nil {
		l.silent.Store(connection.RemoteAddr().String(), time.Now())
		return l.connections.Track(accepted{connection, l}), nil
	}
	if l.stopped.Load() {
		<-l.closed
	}
	return nil, err
}

type accepted struct {
	net.Conn
	by *listener
}

func (c accepted) Close() error {
	c.by.silent.Delete(c.RemoteAddr().String())
	return c.Conn.Close()
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	_ = l.Listener.Close() // stopAccepting may have been first
	return nil
}

func (l *listener) stopAccepting() {
	l.stopped.Store(true)
	_ = l.Listener.Close() // upstream may have been first
}

// sever leaves the port to the next attempt and closes every connection.
func (l *listener) sever() {
	l.stopAccepting()
	l.connections.CloseAll()
}

// serverContext returns the context to run the server with. It ends after ctx, once the
// port has been handed over, and drainTime later the connections are severed.
func (l *listener) serverContext(ctx context.Context) context.Context {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	context.AfterFunc(ctx, func() {
		if l.port.Holds() {
			l.handOver()
		}
		stop(context.Cause(ctx))
		time.AfterFunc(drainTime, l.sever)
	})
	return running
}

// handOver leaves new connections to the next attempt, and waits for the requests of those
// that this attempt has accepted. A server that is shutting down would drop those requests.
func (l *listener) handOver() {
	l.stopAccepting()
	_ = wait.PollUntilContextTimeout(context.Background(), handOverPoll, firstRequestTimeout, false, func(context.Context) (bool, error) {
		for _, since := range l.silent.Range {
			if time.Since(since.(time.Time)) < firstRequestTimeout {
				return false, nil
			}
		}
		return true, nil
	})
}

// install adds the outermost filter, which sees each connection's first request. During a
// hand-over it tells clients to reconnect, before upstream begins to answer them with 503.
func (l *listener) install(cfg *server.Config) {
	addOuterFilter(cfg, func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		l.silent.Delete(request.RemoteAddr)
		if l.stopped.Load() && isExternal(request) {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, request)
	})
}

// severOnceDrained shortens the shutdown, in which upstream waits for idle clients to hang up.
// It does so until stop is called.
func (l *listener) severOnceDrained(drained <-chan struct{}) (stop func()) {
	var waiting sync.WaitGroup
	ended := make(chan struct{})
	waiting.Go(func() {
		select {
		case <-drained:
			time.AfterFunc(flushTime, l.sever)
		case <-ended:
		}
	})
	return func() {
		close(ended)
		waiting.Wait()
	}
}
