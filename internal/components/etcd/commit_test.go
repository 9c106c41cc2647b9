package etcd

import (
	"bytes"
	"context"
	"os"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
	"k8s.io/apimachinery/pkg/util/wait"
)

func TestOnlyLeasesWaitForTheSlowCommit(t *testing.T) {
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ListenPeerUrls, cfg.ListenClientUrls, cfg.BackendBatchInterval = t.TempDir(), nil, nil, time.Hour
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer etcd.Close()
	<-etcd.Server.ReadyNotify()
	commits := newCommitter()
	// create writes a key as the API server does.
	create := func(key string) {
		put := &etcdserverpb.RequestOp_RequestPut{RequestPut: &etcdserverpb.PutRequest{Key: []byte(key)}}
		txn := &etcdserverpb.TxnRequest{
			Compare: []*etcdserverpb.Compare{{Key: []byte(key), Target: etcdserverpb.Compare_MOD}}, Success: []*etcdserverpb.RequestOp{{Request: put}},
		}
		if _, err := commits.intercept(t.Context(), txn, nil, func(ctx context.Context, _ any) (any, error) { return etcd.Server.Txn(ctx, txn) }); err != nil {
			t.Fatal(err)
		}
	}

	if create("/registry/leases/kube-node-lease/one"); len(commits.due) > 0 {
		t.Error("a Lease has asked for a commit")
	}
	commits.attach(etcd.Server)
	for _, key := range []string{"/registry/configmaps/leases/first", "/registry/secrets/default/second"} {
		create(key)
		if err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
			database, err := os.ReadFile(etcddir.ToBackendFileName(cfg.Dir))
			return bytes.Contains(database, []byte(key)), err
		}); err != nil {
			t.Fatalf("%s has not reached the database: %v", key, err)
		}
	}
}
