package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/master/master/internal/supervisor"
)

// stockLeases holds the Leases of the components that a stock program can replace.
var stockLeases = map[string]string{controllers: "kube-controller-manager", scheduler: "kube-scheduler"}

var states = []supervisor.State{
	supervisor.Waiting, supervisor.Starting, supervisor.Standby, supervisor.Running,
	supervisor.Stopping, supervisor.Backoff, supervisor.Stopped,
}

var (
	stateDesc = prometheus.NewDesc("master_component_state",
		"1 for the state that the component is in, and 0 for the others.", []string{"component", "state"}, nil)
	leaderDesc = prometheus.NewDesc("master_component_leader",
		"1 if this process runs the active copy of a component that has a Lease.", []string{"component"}, nil)
)

// Component is a component of the process.
type Component struct {
	supervisor.Status
	// HasLease is set for a kind of component that works under a Lease.
	HasLease bool
}

// lease returns the component's Lease, and whether the component uses leader election.
// It returns the default Lease for a component that has not read its settings yet.
func (c Component) lease() (lease types.NamespacedName, elects bool) {
	if c.Lease != nil {
		return types.NamespacedName{Namespace: c.Lease.Namespace, Name: c.Lease.Name}, true
	}
	return DefaultLease(c.Name), c.HasLease && !c.State.Ready()
}

// DefaultLease returns the Lease of a component that nothing configures.
func DefaultLease(component string) types.NamespacedName {
	return types.NamespacedName{Namespace: metav1.NamespaceSystem, Name: cmp.Or(stockLeases[component], "master-"+component)}
}

// stateCollector reads the components' states at the time of a scrape.
type stateCollector func() []Component

func (stateCollector) Describe(out chan<- *prometheus.Desc) {
	out <- stateDesc
	out <- leaderDesc
}

func (components stateCollector) Collect(out chan<- prometheus.Metric) {
	for _, c := range components() {
		for _, state := range states {
			out <- prometheus.MustNewConstMetric(stateDesc, prometheus.GaugeValue, oneIf(c.State == state), c.Name, string(state))
		}
		if c.HasLease {
			out <- prometheus.MustNewConstMetric(leaderDesc, prometheus.GaugeValue, oneIf(c.State == supervisor.Running), c.Name)
		}
	}
}
