package metrics

import (
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
)

var (
	heldDesc = prometheus.NewDesc("master_lease_held",
		"1 if some process, master or stock, holds the component's Lease and keeps renewing it.", []string{"component"}, nil)
	transitionsDesc = prometheus.NewDesc("master_lease_transitions_total",
		"Changes of holder, as the component's Lease counts them.", []string{"component"}, nil)
)

// Leases reports leadership as the Lease objects show it.
type Leases struct {
	Components func() []Component
	Follower   *leaders.Follower
}

// Describe implements prometheus.Collector.
func (l Leases) Describe(out chan<- *prometheus.Desc) {
	out <- heldDesc
	out <- transitionsDesc
}

// Collect implements prometheus.Collector.
func (l Leases) Collect(out chan<- prometheus.Metric) {
	held := map[string]bool{}
	for _, c := range l.Components() {
		if c.HasLease {
			// This also covers a component whose election is off.
			held[c.Name] = c.State == supervisor.Running
		}
	}
	for _, lease := range l.Follower.Observations() {
		if lease.Spec == nil || lease.OnRequest {
			continue
		}
		held[lease.Component] = held[lease.Component] || lease.Held()
		out <- prometheus.MustNewConstMetric(transitionsDesc, prometheus.CounterValue, float64(ptr.Deref(lease.Spec.LeaseTransitions, 0)), lease.Component)
	}
	for component, isHeld := range held {
		out <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, oneIf(isHeld), component)
	}
}
