package metrics

import (
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	basemetrics "k8s.io/component-base/metrics"

	"github.com/master/master/internal/upstream/collectors"
)

var resources atomic.Pointer[prometheus.Registry]

// PublishResources makes collector the source of Resources until withdraw is called.
// Upstream's handler would keep the collector and its pods in memory forever.
func PublishResources(collector basemetrics.StableCollector) (withdraw func()) {
	registry := prometheus.NewRegistry()
	if collectors.Create(collector) {
		registry.MustRegister(collector)
	}
	resources.Store(registry)
	return func() { resources.CompareAndSwap(registry, nil) }
}

// Resources gathers the requests and limits of every pod. As with the stock scheduler,
// these series are not in /metrics, and only the leader has them.
func Resources() ([]*dto.MetricFamily, error) {
	if registry := resources.Load(); registry != nil {
		return registry.Gather()
	}
	return nil, nil
}
