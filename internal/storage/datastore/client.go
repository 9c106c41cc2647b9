// Package datastore reaches the etcd of a data directory, and copies and restores its database.
package datastore

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/master/master/internal/storage/datadir"
)

// SocketName names the socket on which the embedded etcd serves its clients.
const SocketName = "etcd"

// SinglePeerURL is the peer URL of a single member. It stays in etcd's log, and a
// member that joins later dials it while replaying that log, so nothing may listen there.
var SinglePeerURL = url.URL{Scheme: "https", Host: "127.0.0.1:0"}

// Dial returns a client of a directory's etcd. It connects on first use.
//
// Do not call the client's Status method: etcd panics on that request between a member's
// removal and its shutdown.
func Dial(dir datadir.Dir) (*clientv3.Client, error) {
	socket, err := dir.SocketAddress(SocketName)
	if err != nil {
		return nil, err
	}
	return DialExternal(datadir.EtcdClient{Servers: []string{"unix://" + socket}})
}

// DialExternal returns a client of an etcd at any address. It connects on first use.
func DialExternal(etcd datadir.EtcdClient) (*clientv3.Client, error) {
	secure, err := clientTLS(etcd)
	if err != nil {
		return nil, err
	}
	return clientv3.New(clientv3.Config{
		Endpoints: etcd.Servers,
		TLS:       secure,
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
			// gRPC's own backoff would notice etcd's return up to two minutes late.
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
}

// clientTLS returns nil if no TLS file is named.
func clientTLS(etcd datadir.EtcdClient) (*tls.Config, error) {
	files := transport.TLSInfo{CertFile: etcd.CertFile, KeyFile: etcd.KeyFile, TrustedCAFile: etcd.CAFile}
	if files.Empty() && files.TrustedCAFile == "" {
		return nil, nil
	}
	config, err := files.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("etcd's TLS files: %w", err)
	}
	return config, nil
}

func dialSocket(ctx context.Context, dir datadir.Dir) (net.Conn, error) {
	socket, err := dir.SocketAddress(SocketName)
	if err != nil {
		return nil, err
	}
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

// Serving reports whether a directory's etcd has its socket open.
func Serving(ctx context.Context, dir datadir.Dir) bool {
	connection, err := dialSocket(ctx, dir)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
