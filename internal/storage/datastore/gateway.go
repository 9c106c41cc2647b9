package datastore

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"

	"github.com/master/master/internal/storage/datadir"
)

const connectTimeout = 10 * time.Second

// Gateway lets a split API server reach a master's etcd, over mutual TLS. etcd opens
// listeners only when it starts, and a restart would fail the requests in flight.
type Gateway struct {
	Dir datadir.Dir
	TLS transport.TLSInfo
	// Unit returns the split unit that etcd has moved to. It has no servers while etcd is embedded.
	Unit func() datadir.EtcdClient
}

// Serve forwards the listener's connections to etcd until ctx ends, and closes the listener.
func (g Gateway) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	config, err := g.TLS.ServerConfig()
	if err != nil {
		return err
	}
	var forwarding sync.WaitGroup
	defer forwarding.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(serving, func() { listener.Close() })
	for {
		client, err := listener.Accept()
		if ctx.Err() != nil && err != nil {
			return nil
		} else if err != nil {
			return err
		}
		forwarding.Go(func() { g.forward(serving, tls.Server(client, config)) })
	}
}

// forward hangs up on any failure. The client reports that, and connects again.
func (g Gateway) forward(ctx context.Context, client *tls.Conn) {
	defer client.Close()
	connecting, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if client.HandshakeContext(connecting) != nil {
		return
	}
	server, err := g.dial(connecting)
	if err != nil {
		return
	}
	hangUp := func() {
		server.Close()
		client.NetConn().Close()
	}
	defer context.AfterFunc(ctx, hangUp)()
	var copying sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // either end may hang up
			hangUp()
		})
	}
	copying.Wait()
}

func (g Gateway) dial(ctx context.Context) (net.Conn, error) {
	unit := g.Unit()
	if len(unit.Servers) == 0 {
		return dialSocket(ctx, g.Dir)
	}
	config, err := clientTLS(unit)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"h2"}
	return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", strings.TrimPrefix(unit.Servers[0], "https://"))
}
