package apiserver

import (
	"context"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/status"
	"k8s.io/apiserver/pkg/storage/storagebackend"
)

// etcdProbe checks etcd over a separate connection, to distinguish failures of etcd from
// failures of the API server.
type etcdProbe struct {
	client *clientv3.Client
	key    string
}

func newEtcdProbe(storage storagebackend.Config) (*etcdProbe, error) {
	cfg := clientv3.Config{
		Endpoints: storage.Transport.ServerList,
		Logger:    zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithNoProxy(), grpc.WithConnectParams(grpc.ConnectParams{
			// gRPC's own backoff would notice etcd's return up to two minutes late.
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	}
	files := transport.TLSInfo{CertFile: storage.Transport.CertFile, KeyFile: storage.Transport.KeyFile, TrustedCAFile: storage.Transport.TrustedCAFile}
	if !files.Empty() || files.TrustedCAFile != "" {
		var err error
		if cfg.TLS, err = files.ClientConfig(); err != nil {
			return nil, fmt.Errorf("etcd's TLS files: %w", err)
		}
	}
	client, err := clientv3.New(cfg)
	if err != nil {
		return nil, err
	}
	return &etcdProbe{client: client, key: storage.Prefix + "/health"}, nil
}

func (p *etcdProbe) check(ctx context.Context) error {
	// The raw gRPC call fails immediately with the cause, whereas client.Get would only time out.
	kv := etcdserverpb.NewKVClient(p.client.ActiveConnection())
	if _, err := kv.Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(p.key)}, grpc.WaitForReady(false)); err != nil {
		return fmt.Errorf("etcd does not answer: %s", status.Convert(err).Message())
	}
	return nil
}

func (p *etcdProbe) close() { _ = p.client.Close() }
