// Package metrics is what a process exposes to Prometheus: master's own
// families, and the division of all series into a view for each component.
package metrics

import (
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/internal/upstream/version"
)

const (
	succeeded = "success"
	failed    = "failure"
)

var reasons = []supervisor.Reason{
	supervisor.ReasonError, supervisor.ReasonConfig, supervisor.ReasonPanic, supervisor.ReasonFatal,
	supervisor.ReasonReturned, supervisor.ReasonLeaseLost, supervisor.ReasonStartTimeout,
	supervisor.ReasonUnhealthy, supervisor.ReasonRequested, supervisor.ReasonReconfigured,
}

// Metrics are those of one process.
type Metrics struct {
	components func() []Component
	registry   *prometheus.Registry

	restarts    *prometheus.CounterVec
	timeToReady *prometheus.GaugeVec
	renewals    *prometheus.HistogramVec
	fenced      *prometheus.CounterVec
	reloads     *prometheus.CounterVec
	lastReload  prometheus.Gauge

	// began holds the start time of each component's attempt, or the zero time once the
	// attempt has been ready. Only Observe uses it.
	began map[string]time.Time
}

// New must be called before any component starts. components is called on each
// scrape, and so are the further collectors.
func New(components func() []Component, further ...prometheus.Collector) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(further, stateCollector(components))...)
	own := promauto.With(registry)
	m := &Metrics{
		components: components, registry: registry, began: map[string]time.Time{},
		restarts: own.NewCounterVec(prometheus.CounterOpts{
			Name: "master_component_restarts_total", Help: "Attempts after the first, by the reason that the previous one ended.",
		}, []string{"component", "reason"}),
		timeToReady: own.NewGaugeVec(prometheus.GaugeOpts{
			Name: "master_component_time_to_ready_seconds", Help: "How long the last attempt that became Running or Standby took to do so.",
		}, []string{"component"}),
		renewals: own.NewHistogramVec(prometheus.HistogramOpts{
			Name: "master_lease_renewal_duration_seconds", Help: "How long each try at renewing a Lease took.",
			Buckets: prometheus.DefBuckets,
		}, []string{"component", "result"}),
		fenced: own.NewCounterVec(prometheus.CounterOpts{
			Name: "master_fenced_writes_total", Help: "Writes that were not sent, because the component did not hold its Lease.",
		}, []string{"component"}),
		reloads: own.NewCounterVec(prometheus.CounterOpts{
			Name: "master_config_reloads_total", Help: "Reloads of the configuration.",
		}, []string{"result"}),
		lastReload: own.NewGauge(prometheus.GaugeOpts{
			Name: "master_config_last_reload_successful", Help: "0 if the last reload was refused or undone, and otherwise 1.",
		}),
	}
	own.NewGauge(prometheus.GaugeOpts{
		Name: "master_build_info", Help: "Always 1, with the versions in this binary.",
		ConstLabels: prometheus.Labels{
			"version": version.Master(), "kubernetes_version": version.Kubernetes(), "etcd_version": version.Etcd(), "go_version": runtime.Version(),
		},
	}).Set(1)
	m.reloads.WithLabelValues(succeeded)
	m.reloads.WithLabelValues(failed)
	m.lastReload.Set(1)

	// The API server's /metrics includes the process view and the stock ports do not, so
	// scraping them all yields the process's series once.
	collectors.Install(m.StockGatherer(apiserver, ProcessView))
	countClients()
	return m
}

// Observe receives the supervisor's events, one at a time.
func (m *Metrics) Observe(event supervisor.Event) {
	name, state := event.Status.Name, event.Status.State
	if _, known := m.began[name]; !known {
		m.began[name] = time.Now()
		// Initialize the counters to 0, because Prometheus sees no increase in a series that
		// first appears at 1.
		m.fenced.WithLabelValues(name)
		for _, reason := range reasons {
			m.restarts.WithLabelValues(name, string(reason))
		}
	}
	switch {
	case state == supervisor.Stopped:
		endAttempt(name)
		m.drop(name)
	case event.Failure != nil:
		endAttempt(name)
	case event.Restart != "":
		endAttempt(name)
		m.restarts.WithLabelValues(name, string(event.Restart)).Inc()
		m.began[name] = time.Now()
	case state.Ready() && !m.began[name].IsZero():
		m.timeToReady.WithLabelValues(name).Set(time.Since(m.began[name]).Seconds())
		m.began[name] = time.Time{}
	}
}

// drop removes the series of a component that has left the process.
func (m *Metrics) drop(component string) {
	delete(m.began, component)
	for _, family := range []*prometheus.MetricVec{m.restarts.MetricVec, m.timeToReady.MetricVec, m.renewals.MetricVec, m.fenced.MetricVec} {
		family.DeletePartialMatch(prometheus.Labels{"component": component})
	}
}

// NoteRenewal records a try at renewing a Lease.
func (m *Metrics) NoteRenewal(component string, took time.Duration, err error) {
	m.renewals.WithLabelValues(component, result(err)).Observe(took.Seconds())
}

// NoteFenced records a write that a component's fence refused.
func (m *Metrics) NoteFenced(component string) { m.fenced.WithLabelValues(component).Inc() }

// NoteReload records the outcome of a reload.
func (m *Metrics) NoteReload(err error) {
	m.reloads.WithLabelValues(result(err)).Inc()
	m.lastReload.Set(oneIf(err == nil))
}

func result(err error) string {
	if err != nil {
		return failed
	}
	return succeeded
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
