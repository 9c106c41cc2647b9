package leaders

import (
	"context"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

const (
	pollInterval = 5 * time.Second
	// refreshTimeout keeps `master status` quick while the API server hangs.
	refreshTimeout = 2 * time.Second
)

// Target is a component whose Lease is followed.
type Target struct {
	Component string
	// Lease has no name if election is off.
	Lease types.NamespacedName
	// RetryPeriod is the configured interval between renewals, or 0 if it is not known.
	RetryPeriod time.Duration
	// OnRequest is set if the Lease is read only for Refresh, and so costs nothing while idle.
	OnRequest bool
	// Leading is set if this process leads, in which case Refresh need not read the Lease.
	Leading bool
}

// Observation is the last observed state of a target's Lease.
type Observation struct {
	Target
	// Spec is nil if the Lease does not exist, or has never been read.
	Spec *coordinationv1.LeaseSpec

	// began and readAt are the start and the end of the last read, and err is its failure.
	began, readAt time.Time
	err           error
	// changed is when a renewal was last observed, or else when the Lease was first
	// read. It uses the local clock, so clock skew does not matter.
	changed     time.Time
	renewalSeen bool
	// period is the shortest time that was observed between two renewals by this holder.
	period time.Duration
}

// ReadLease gets one Lease from the API server.
type ReadLease func(context.Context, types.NamespacedName) (*coordinationv1.Lease, error)

// Follower reads the Leases of its targets.
type Follower struct {
	targets  func(context.Context) []Target
	requests chan chan struct{}

	mu   sync.Mutex
	seen []Observation
}

// NewFollower returns a follower that calls targets before each round of reads.
func NewFollower(targets func(context.Context) []Target) *Follower {
	return &Follower{targets: targets, requests: make(chan chan struct{})}
}

// Follow reads the Leases until ctx ends. It polls, because a split-out component may
// get its own Lease but may not list Leases.
func (f *Follower) Follow(ctx context.Context, read ReadLease) error {
	poll := time.NewTimer(0)
	defer poll.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-poll.C:
			f.readAll(ctx, read, func(t Target) bool { return !t.OnRequest })
			poll.Reset(pollInterval)
		case done := <-f.requests:
			f.readAll(ctx, read, func(t Target) bool { return !t.Leading })
			close(done)
		}
	}
}

// Refresh has Follow read the Leases now, and waits briefly for that.
func (f *Follower) Refresh(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, refreshTimeout)
	defer cancel()
	done := make(chan struct{})
	select {
	case f.requests <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Observations returns the result of the last round. The caller must not change it.
func (f *Follower) Observations() []Observation {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.seen
}

func (f *Follower) readAll(ctx context.Context, read ReadLease, due func(Target) bool) {
	targets, last := f.targets(ctx), f.Observations()
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	next := make([]Observation, len(targets))
	for i, target := range targets {
		if j := slices.IndexFunc(last, func(o Observation) bool { return o.Component == target.Component && o.Lease == target.Lease }); j >= 0 {
			next[i] = last[j]
		}
		if next[i].Target = target; target.Lease.Name != "" && due(target) {
			next[i].began = time.Now()
			next[i].update(read(ctx, target.Lease))
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.seen = next
}

func (o *Observation) update(lease *coordinationv1.Lease, err error) {
	before := *o
	o.readAt, o.err = time.Now(), err
	if apierrors.IsNotFound(err) {
		o.Spec, o.err = nil, nil
	}
	if err != nil {
		return
	}
	o.Spec = &lease.Spec
	switch {
	case before.Spec == nil || before.holder() != o.holder():
		o.changed, o.renewalSeen, o.period = o.readAt, false, 0
	case !o.Spec.RenewTime.Equal(before.Spec.RenewTime):
		o.changed, o.renewalSeen = o.readAt, true
		// Reads that are far apart say nothing about the period.
		gap, adjacent := between(before.Spec.RenewTime, o.Spec.RenewTime), o.readAt.Sub(before.readAt) <= 2*pollInterval
		if adjacent && gap > 0 && (o.period == 0 || gap < o.period) {
			o.period = gap
		}
	}
}

func between(earlier, later *metav1.MicroTime) time.Duration {
	if earlier == nil || later == nil {
		return 0
	}
	return later.Sub(earlier.Time)
}
