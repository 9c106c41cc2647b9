package apiserver

import (
	"context"
	"fmt"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"
	"k8s.io/apiserver/pkg/storage/storagebackend"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

// etcdProbe checks etcd over a separate connection, to distinguish failures of etcd from
// failures of the API server.
type etcdProbe struct {
	client *clientv3.Client
	key    string
}

func newEtcdProbe(storage storagebackend.Config) (*etcdProbe, error) {
	files := storage.Transport
	client, err := datastore.DialExternal(datadir.EtcdClient{Servers: files.ServerList, CAFile: files.TrustedCAFile, CertFile: files.CertFile, KeyFile: files.KeyFile})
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
