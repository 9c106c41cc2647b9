// Package leaders follows components' Leases, to tell who leads a component wherever
// it runs. A process's own states cannot distinguish a live leader in another process
// from a dead one, or from none.
package leaders

import (
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
)

// State says who leads a component.
type State string

// The states.
const (
	// Here means that this process leads.
	Here State = "Here"
	// Elsewhere means that another process holds the Lease, and is not overdue.
	Elsewhere State = "Elsewhere"
	// Stalled means that the holder has stopped renewing the Lease.
	Stalled State = "Stalled"
	// NoLeader means that the Lease is free, or does not exist.
	NoLeader State = "NoLeader"
	// Unknown means that the Lease cannot be read, or that election is off.
	Unknown State = "Unknown"
)

// Leader is what is known of a component's leader. Scripts read its JSON form.
type Leader struct {
	Component string            `json:"component"`
	State     State             `json:"state"`
	Lease     *supervisor.Lease `json:"lease,omitempty"`
	// Detail explains every state but Here and Elsewhere.
	Detail string `json:"detail,omitempty"`
	// RenewalSeen is set in the state Elsewhere, once this process has seen the holder write the Lease.
	RenewalSeen bool `json:"renewalSeen,omitempty"`
	// RenewTime is from the holder's clock. It is set only if the Lease was read for this report.
	RenewTime time.Time `json:"renewTime,omitzero"`
}

const notRead = "its Lease has not been read yet"

// Leaders returns the leader of each followed component, and of each one in Standby.
// statuses are the process's own, and outrank the last reading of a Lease. Only a
// reading that began after since yields a RenewTime.
func (f *Follower) Leaders(statuses []supervisor.Status, since time.Time) []Leader {
	var all []Leader
	listed := map[string]bool{}
	for _, o := range f.Observations() {
		leader := o.leader()
		if o.began.After(since) && o.err == nil && o.Spec != nil && o.Spec.RenewTime != nil {
			leader.RenewTime = o.Spec.RenewTime.Time
		}
		switch own, _ := supervisor.Find(statuses, o.Component); {
		case own.State == supervisor.Running, own.State == supervisor.Starting && own.Lease != nil && own.Lease.Holder != "":
			leader = Leader{Component: o.Component, State: Here, Lease: own.Lease}
		case own.Lease != nil && (own.Lease.Namespace != o.Lease.Namespace || own.Lease.Name != o.Lease.Name):
			leader = Leader{Component: o.Component, State: Unknown, Lease: own.Lease, Detail: notRead}
		}
		all, listed[o.Component] = append(all, leader), true
	}
	for _, own := range statuses {
		if own.State == supervisor.Standby && own.Lease != nil && !listed[own.Name] {
			all = append(all, Leader{Component: own.Name, State: Unknown, Lease: own.Lease, Detail: notRead})
		}
	}
	return all
}

func (o Observation) leader() Leader {
	leader := Leader{Component: o.Component, State: Unknown}
	if o.Lease.Name == "" {
		leader.Detail = "leader election is off, so no Lease shows whether it runs"
		return leader
	}
	leader.Lease = &supervisor.Lease{Namespace: o.Lease.Namespace, Name: o.Lease.Name}
	switch {
	case apierrors.IsForbidden(o.err):
		leader.Detail = fmt.Sprintf("this process may not read the Lease %s; ask a master that runs the API server", o.Lease)
	case o.err != nil:
		leader.Detail = fmt.Sprintf("cannot read the Lease %s: %v", o.Lease, o.err)
	case o.readAt.IsZero():
		leader.Detail = notRead
	case o.holder() == "":
		leader.State, leader.Detail = NoLeader, fmt.Sprintf("nobody leads it: no process holds the Lease %s", o.Lease)
	case o.readAt.Sub(o.changed) >= o.silenceLimit():
		leader.State, leader.Lease.Holder = Stalled, o.holder()
		leader.Detail = fmt.Sprintf("nobody leads it: %s has stopped renewing the Lease %s, which lasts %s; no renewal was seen after %s",
			o.holder(), o.Lease, o.duration(), o.changed.Format(time.DateTime))
	default:
		leader.State, leader.Lease.Holder, leader.RenewalSeen = Elsewhere, o.holder(), o.renewalSeen
	}
	return leader
}

func (o Observation) holder() string {
	if o.Spec == nil {
		return ""
	}
	return ptr.Deref(o.Spec.HolderIdentity, "")
}

func (o Observation) duration() time.Duration {
	return time.Duration(ptr.Deref(o.Spec.LeaseDurationSeconds, 0)) * time.Second
}

// silenceLimit is how long a live holder may go without a renewal. The Lease's own
// duration is too late a sign if it is, say, an hour.
func (o Observation) silenceLimit() time.Duration {
	const missedRenewals = 3
	return min(o.duration(), missedRenewals*max(pollInterval, o.RetryPeriod, o.period))
}

// Held reports whether the Lease has a holder, and has not expired.
func (o Observation) Held() bool { return o.holder() != "" && o.readAt.Sub(o.changed) < o.duration() }
