package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
)

const leasePoll = 5 * time.Second

var (
	heldDesc = prometheus.NewDesc("master_lease_held",
		"1 if some process, master or stock, holds the component's Lease and keeps renewing it.", []string{"component"}, nil)
	transitionsDesc = prometheus.NewDesc("master_lease_transitions_total",
		"Changes of holder, as the component's Lease counts them.", []string{"component"}, nil)
)

// Leases reports leadership by reading the Lease objects. The process's own component
// states cannot distinguish a stock leader from no leader.
type Leases struct {
	Components func() []Component

	mu   sync.Mutex
	seen map[string]observedLease
}

// observedLease is the last observed state of a component's Lease.
type observedLease struct {
	// spec is nil until the Lease has been read.
	spec *coordinationv1.LeaseSpec
	// changed is when a renewal was last observed. It uses the local clock, so clock skew
	// does not matter.
	changed time.Time
	held    bool
}

// Follow reads the Leases until ctx ends. It polls, because a split-out component may
// get its own Lease but may not list Leases.
func (l *Leases) Follow(ctx context.Context, client coordinationclient.LeasesGetter) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, leasePoll)
		defer cancel()
		next := map[string]observedLease{}
		for component, name := range followed(l.Components()) {
			last, known := l.last(component)
			lease, err := client.Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
			switch {
			case err == nil:
				next[component] = last.update(&lease.Spec)
			case known && !apierrors.IsNotFound(err):
				next[component] = last.update(last.spec)
			}
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		l.seen = next
	}, leasePoll)
	return nil
}

// followed returns the Leases of the process's components. The process that runs the API
// server also follows the stock Leases, whose holders may all run elsewhere.
func followed(components componentList) map[string]types.NamespacedName {
	leases := map[string]types.NamespacedName{}
	if _, found := components.first(apiserver); found {
		for component := range stockLeases {
			leases[component] = defaultLease(component)
		}
	}
	for _, c := range components {
		delete(leases, c.Name)
		if lease, elects := c.lease(); elects {
			leases[c.Name] = lease
		}
	}
	return leases
}

func (l *Leases) last(component string) (observedLease, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	last, known := l.seen[component]
	return last, known
}

func (s observedLease) update(spec *coordinationv1.LeaseSpec) observedLease {
	if s.spec == nil || !spec.RenewTime.Equal(s.spec.RenewTime) {
		s.changed = time.Now()
	}
	duration := time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 0)) * time.Second
	s.spec, s.held = spec, ptr.Deref(spec.HolderIdentity, "") != "" && time.Since(s.changed) < duration
	return s
}

// Describe implements prometheus.Collector.
func (l *Leases) Describe(out chan<- *prometheus.Desc) {
	out <- heldDesc
	out <- transitionsDesc
}

// Collect implements prometheus.Collector.
func (l *Leases) Collect(out chan<- prometheus.Metric) {
	held := map[string]bool{}
	for _, c := range l.Components() {
		if c.HasLease {
			// This also covers a component whose election is off.
			held[c.Name] = c.State == supervisor.Running
		}
	}
	l.mu.Lock()
	seen := l.seen // replaced, never changed
	l.mu.Unlock()
	for component, lease := range seen {
		held[component] = held[component] || lease.held
		out <- prometheus.MustNewConstMetric(transitionsDesc, prometheus.CounterValue, float64(ptr.Deref(lease.spec.LeaseTransitions, 0)), component)
	}
	for component, isHeld := range held {
		out <- prometheus.MustNewConstMetric(heldDesc, prometheus.GaugeValue, oneIf(isHeld), component)
	}
}
