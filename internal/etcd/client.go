package etcd

import (
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/master/master/internal/datadir"
)

// Dial returns a client of a directory's etcd. It connects on first use.
//
// Do not call its Status: in the moment between a member's removal and its stop,
// etcd answers that with a panic.
func Dial(dir datadir.Dir) (*clientv3.Client, error) {
	socket, err := dir.SocketAddress(Name)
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
