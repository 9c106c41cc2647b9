// Package collectors adapts upstream's metrics registry to a process in which
// components restart.
//
// Upstream registers each collector once, for the life of the process. A collector
// that reads an attempt's caches would therefore report those caches, and keep them
// in memory, for ever. A gauge that counts up and down would start from the value
// that the previous attempt left. This package wraps the registry and records what
// each attempt registers, so that Forget can prevent both problems.
package collectors

import (
	"errors"
	"sync"
	"sync/atomic"
	_ "unsafe" // for go:linkname

	"github.com/blang/semver/v4"
	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/version"

	"github.com/master/master/internal/upstream/exits"
)

//go:linkname defaultRegistry k8s.io/component-base/metrics/legacyregistry.defaultRegistry
var defaultRegistry metrics.KubeRegistry

var (
	mu sync.Mutex
	// registered holds upstream's plain metrics, by family.
	registered = map[string]metrics.Registerable{}
	// undo holds, by component, the functions that remove its attempt's metrics from the registry.
	undo = map[string][]func(){}

	served atomic.Pointer[prometheus.Gatherer]
)

var install = sync.OnceFunc(func() {
	r := registry{defaultRegistry}
	defaultRegistry, legacyregistry.Register, legacyregistry.MustRegister = r, r.Register, r.MustRegister
	prometheus.DefaultRegisterer = etcdRegisterer{prometheus.DefaultRegisterer}
	queueProvider = trackingProvider{queueProvider}
})

// Install must be called before any component starts. From then on the API
// server's /metrics endpoint serves the given gatherer instead of the whole registry.
func Install(apiserver prometheus.Gatherer) {
	served.Store(&apiserver)
	install()
}

// Forget removes the metrics of a component's attempt, which must have ended. It
// unregisters the attempt's collectors, subtracts the attempt's share from the work
// queue gauges, and resets each gauge family for which resets returns true.
func Forget(component string, resets func(family string) bool) {
	mu.Lock()
	steps := undo[component]
	delete(undo, component)
	gauges := map[string]func(){}
	for family, metric := range registered {
		switch gauge := metric.(type) {
		case *metrics.GaugeVec:
			gauges[family] = gauge.Reset
		case *metrics.Gauge:
			gauges[family] = func() { gauge.Set(0) }
		}
	}
	mu.Unlock()

	for _, step := range steps {
		step()
	}
	for family, reset := range gauges {
		if resets(family) {
			reset()
		}
	}
}

// onForget has Forget run step when the calling goroutine's attempt has ended.
// It does nothing if the goroutine belongs to no attempt.
func onForget(step func()) {
	if component := exits.Current().Component(); component != "" {
		mu.Lock()
		defer mu.Unlock()
		undo[component] = append(undo[component], step)
	}
}

// registry wraps upstream's registry, and allows a metric to be registered again.
type registry struct{ metrics.KubeRegistry }

func (r registry) Gather() ([]*dto.MetricFamily, error) { return (*served.Load()).Gather() }

func (r registry) Register(metric metrics.Registerable) error {
	mu.Lock()
	defer mu.Unlock()
	earlier := registered[metric.FQName()]
	if earlier == metric {
		return nil
	}
	err := r.KubeRegistry.Register(metric)
	if _, duplicate := errors.AsType[prometheus.AlreadyRegisteredError](err); duplicate && earlier != nil {
		// A new attempt has made its own copy of the metric.
		r.Unregister(earlier)
		err = r.Registerer().Register(metric)
	}
	if err == nil {
		registered[metric.FQName()] = metric
	}
	return err
}

func (r registry) MustRegister(all ...metrics.Registerable) {
	for _, metric := range all {
		utilruntime.Must(r.Register(metric))
	}
}

// CustomRegister bypasses upstream's CustomRegister, which adds every collector
// to a list and never removes one.
func (r registry) CustomRegister(collector metrics.StableCollector) error {
	if !Create(collector) {
		return nil
	}
	bounded := &boundedCollector{Collector: collector}
	if err := r.Registerer().Register(bounded); err != nil {
		return err
	}
	if once := guardOf(collector); once != nil {
		onForget(func() {
			r.Registerer().Unregister(bounded)
			*once = sync.Once{}
		})
	}
	return nil
}

func (r registry) CustomMustRegister(all ...metrics.StableCollector) {
	for _, collector := range all {
		utilruntime.Must(r.CustomRegister(collector))
	}
}

// Create prepares one of upstream's collectors for a plain Prometheus registry,
// and reports whether this version of Kubernetes shows any of the collector's metrics.
func Create(collector metrics.StableCollector) bool {
	current, _ := semver.ParseTolerant(version.Get().GitVersion) // Without a version, no metric is hidden.
	return collector.Create(&current, collector)
}

// etcdRegisterer keeps Kubernetes' collectors out of Prometheus' default
// registry, which etcd uses. Upstream would add each collector to both registries.
type etcdRegisterer struct{ prometheus.Registerer }

func (r etcdRegisterer) Register(collector prometheus.Collector) error {
	if _, kubernetes := collector.(metrics.StableCollector); kubernetes {
		return nil
	}
	return r.Registerer.Register(collector)
}

func (r etcdRegisterer) MustRegister(all ...prometheus.Collector) {
	for _, collector := range all {
		utilruntime.Must(r.Register(collector))
	}
}
