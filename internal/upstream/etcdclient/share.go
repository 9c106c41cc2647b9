package etcdclient

import (
	"context"
	"fmt"
	"strings"
	"sync"
	_ "unsafe" // for go:linkname

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/feature"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	_ "k8s.io/apiserver/pkg/storage/storagebackend/factory" // This defines the linked variable.
)

//go:linkname newClient k8s.io/apiserver/pkg/storage/storagebackend/factory.newETCD3Client
var newClient func(storagebackend.TransportConfig) (*kubernetes.Client, error)

// upstreamClient remembers upstream's constructor before it is replaced.
var upstreamClient = sync.OnceValue(func() func(storagebackend.TransportConfig) (*kubernetes.Client, error) { return newClient })

// ShareConnections makes the clients of an etcd on a Unix socket, as the embedded one is, use
// one connection. Upstream opens one for each resource, with a dozen goroutines and four
// buffers each. It must be called before an API server starts. A new client shares only
// while wanted returns true.
func ShareConnections(wanted func() bool) {
	newClient = (&pool{wanted: wanted, dial: upstreamClient(), open: map[string]*connection{}}).client
}

type pool struct {
	wanted func() bool
	dial   func(storagebackend.TransportConfig) (*kubernetes.Client, error)

	mu   sync.Mutex
	open map[string]*connection
}

type connection struct {
	client *kubernetes.Client
	users  int
}

// client returns a client with watches and leases of its own. Closing the last one closes the connection.
func (p *pool) client(c storagebackend.TransportConfig) (*kubernetes.Client, error) {
	if !p.wanted() || len(c.ServerList) != 1 || !strings.HasPrefix(c.ServerList[0], "unix://") || c.CertFile != "" || c.TrustedCAFile != "" {
		return p.dial(c)
	}
	// A connection reports to the tracer that it was made with, and each attempt has its own.
	key := fmt.Sprintf("%s %p", c.ServerList[0], c.TracerProvider)
	shared, err := p.acquire(key, c)
	if err != nil {
		return nil, err
	}
	base := shared.client.Client
	own := clientv3.NewCtxClient(context.Background(), clientv3.WithZapLogger(base.GetLogger()))
	own.Cluster, own.KV, own.Auth, own.Maintenance, own.Lease = base.Cluster, base.KV, base.Auth, base.Maintenance, clientv3.NewLease(base)
	own.Watcher = watcher{clientv3.NewWatcher(base), sync.OnceFunc(func() { p.release(key, shared) })}
	client := &kubernetes.Client{Client: own}
	client.Kubernetes = client
	return client, nil
}

func (p *pool) acquire(key string, c storagebackend.TransportConfig) (*connection, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[key] == nil {
		client, err := p.dial(c)
		if err != nil {
			return nil, err
		}
		// Upstream asks each store's client for its endpoints, which only this one knows.
		feature.DefaultFeatureSupportChecker.CheckClient(client.Ctx(), client, storage.RequestWatchProgress)
		p.open[key] = &connection{client: client}
	}
	p.open[key].users++
	return p.open[key], nil
}

func (p *pool) release(key string, shared *connection) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if shared.users--; shared.users == 0 {
		delete(p.open, key)
		_ = shared.client.Close() // nothing is left to lose
	}
}

// watcher learns that its client is closed, because a client has no other hook for that.
type watcher struct {
	clientv3.Watcher
	release func()
}

func (w watcher) Close() error {
	defer w.release()
	return w.Watcher.Close()
}
