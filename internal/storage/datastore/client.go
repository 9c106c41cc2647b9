// Package datastore reaches the embedded etcd of a data directory, and copies and
// restores its database.
package datastore

import (
	"context"
	"net"
	"net/url"
	"time"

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
	return clientv3.New(clientv3.Config{
		Endpoints: []string{"unix://" + socket},
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.5, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
}

// Serving reports whether a directory's etcd has its socket open.
func Serving(ctx context.Context, dir datadir.Dir) bool {
	socket, err := dir.SocketAddress(SocketName)
	if err != nil {
		return false
	}
	connection, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err == nil {
		connection.Close()
	}
	return err == nil
}
