package apiserver

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	etcdmetrics "k8s.io/apiserver/pkg/storage/etcd3/metrics"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	flowcontrolrequest "k8s.io/apiserver/pkg/util/flowcontrol/request"
	"k8s.io/client-go/tools/cache"
)

// countJitter is upstream's jitter for counting objects.
const countJitter = 1.2

// stores records the store of each built-in resource, which is an etcd client and a watch
// cache, so that the stores of a half-built server can be destroyed.
type stores struct {
	mu         sync.Mutex
	destroyers []func()
}

func (s *stores) track(getter generic.RESTOptionsGetter) generic.RESTOptionsGetter {
	return trackingGetter{getter, s}
}

func (s *stores) add(destroy func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.destroyers = append(s.destroyers, destroy)
}

// destroy destroys the stores that upstream has not destroyed.
func (s *stores) destroy() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, destroy := range s.destroyers {
		destroy()
	}
	s.destroyers = nil
}

type trackingGetter struct {
	next   generic.RESTOptionsGetter
	stores *stores
}

func (g trackingGetter) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	opts, err := g.next.GetRESTOptions(resource, example)
	if err != nil {
		return opts, err
	}
	create, period, tracker := opts.Decorator, opts.CountMetricPollPeriod, opts.StorageObjectCountTracker
	// The objects are counted here, because a decorator cannot stop upstream's counter. It
	// would keep a destroyed store in memory, and overwrite the next attempt's metrics.
	opts.CountMetricPollPeriod = 0
	opts.Decorator = func(cfg *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attributes storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		store, destroy, err := create(cfg, prefix, key, newObject, newList, attributes, triggers, indexers)
		if err != nil {
			return store, destroy, err
		}
		stopCounting := countObjects(resource, store, period, tracker)
		once := sync.OnceFunc(func() {
			stopCounting()
			destroy()
		})
		g.stores.add(once)
		return store, once, nil
	}
	return opts, nil
}

// countObjects reports a store's size to the metrics and to flow control. Like upstream's
// counter, stop does not wait for a count, which may be waiting for etcd.
func countObjects(resource schema.GroupResource, store storage.Interface, period time.Duration, tracker flowcontrolrequest.StorageObjectCountTracker) (stop func()) {
	if period <= 0 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	go wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		stats, err := store.Stats(ctx)
		if ctx.Err() != nil {
			return
		}
		etcdmetrics.UpdateStoreStats(resource, stats, err)
		if err == nil && tracker != nil {
			tracker.Set(resource.String(), stats)
		}
	}, period, countJitter, true)
	return func() {
		cancel()
		etcdmetrics.DeleteStoreStats(resource)
	}
}
