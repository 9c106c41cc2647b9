// Package collectors makes upstream's metrics registry fit a process in which
// components restart.
//
// Upstream registers each collector once, for the life of the process. So one
// that reads an attempt's caches would report them, and keep them in memory, for
// ever; and a gauge that counts up and down would start from what the last
// attempt left in it. This package stands between upstream and its registry, and
// remembers enough to undo both.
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
	// undo holds, by component, what takes back its attempt's part in the registry.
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
// server's own /metrics serves apiserver, in place of the whole registry.
func Install(apiserver prometheus.Gatherer) {
	served.Store(&apiserver)
	install()
}

// Forget takes out of the registry what describes a component's attempt, which
// must have ended: its collectors, its part in the work queues' gauges, and the
// values of the gauge families that resets selects.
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

// onForget keeps step for the end of the calling goroutine's attempt, if it has one.
func onForget(step func()) {
	if component := exits.Current().Component(); component != "" {
		mu.Lock()
		defer mu.Unlock()
		undo[component] = append(undo[component], step)
	}
}

// registry is upstream's, except that registering again is no mistake.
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

// CustomRegister goes around upstream's own, which keeps every collector in a
// list that nothing can remove it from.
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

// Create readies one of upstream's collectors for a plain Prometheus registry,
// and reports whether this version of Kubernetes shows any of its families.
func Create(collector metrics.StableCollector) bool {
	current, _ := semver.ParseTolerant(version.Get().GitVersion) // without a version, nothing is hidden
	return collector.Create(&current, collector)
}

// etcdRegisterer keeps Kubernetes' collectors out of Prometheus' default
// registry, which is etcd's. Upstream would put each in both.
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
