package tunnel

import (
	"net"

	"k8s.io/client-go/util/connrotation"
)

// listener closes its connections when it is closed. gRPC's Stop would otherwise wait for
// a client that has connected and sent nothing.
type listener struct {
	net.Listener
	connections *connrotation.ConnectionTracker
}

func track(socket net.Listener) net.Listener {
	return listener{socket, connrotation.NewConnectionTracker()}
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.connections.Track(conn), nil
}

func (l listener) Close() error {
	defer l.connections.CloseAll()
	return l.Listener.Close()
}
