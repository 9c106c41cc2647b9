// Package election holds a component's Lease, and blocks the component's writes while
// the Lease is not held.
//
// The Lease is the one that client-go's elector uses, read and written by the same
// rules, so master and the stock programs exclude each other. This package has its own
// loop because client-go's elector polls instead of watching, cannot take over early
// from a holder that is known to be dead, and releases the Lease while its worker still
// runs.
package election

import (
	"cmp"
	"context"
	"errors"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/upstream/exits"
)

// ErrLeaseLost ends a term that could not be renewed.
var ErrLeaseLost = errors.New("lost the Lease")

// ErrWorkReturned ends a term whose work returned early without an error.
var ErrWorkReturned = errors.New("stopped working during its term")

// Leases is the part of a Lease client that an elector uses.
type Leases interface {
	Get(context.Context, string, metav1.GetOptions) (*coordinationv1.Lease, error)
	Create(context.Context, *coordinationv1.Lease, metav1.CreateOptions) (*coordinationv1.Lease, error)
	Update(context.Context, *coordinationv1.Lease, metav1.UpdateOptions) (*coordinationv1.Lease, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Observer follows an election. Its methods must not block.
type Observer interface {
	// Standby reports who else holds the Lease.
	Standby(holder string)
	// Unreachable reports that a campaign cannot read or write the Lease.
	Unreachable(err error)
	// Won reports the beginning of the term.
	Won(holder string)
	// Renewed reports each try at a renewal.
	Renewed(took time.Duration, err error)
	// Released reports that the Lease was given up.
	Released()
}

// Elector runs one term.
type Elector struct {
	Config componentconfig.LeaderElectionConfiguration
	// Leases is for Config's namespace, and must not be behind Fence.
	Leases   Leases
	Fence    *Fence
	Process  *Process
	Observer Observer
	// Rivals, if set, lets the leader renew less often while nobody else wants the Lease.
	Rivals *Rivals
}

// Lead waits for the Lease and runs work until ctx ends, work returns or the
// Lease is lost. Then it closes the fence, waits for work and its last writes,
// and releases the Lease unless a write may still be applied. It returns what
// ended the term.
func (e *Elector) Lead(ctx context.Context, work func(context.Context) error) error {
	holder := e.Process.newHolder(e.Fence)
	defer e.Fence.close()

	if !e.Config.LeaderElect {
		e.Fence.open(Stamp{Holder: holder}, time.Time{})
		defer context.AfterFunc(ctx, e.Fence.close)()
		defer func() {
			e.Fence.close()
			e.Fence.cancelWritesAfter(answerGrace)
		}()
		return cmp.Or(work(ctx), context.Cause(ctx), ErrWorkReturned)
	}

	t, err := e.campaign(ctx, holder)
	if err != nil {
		return err
	}
	e.Fence.open(Stamp{t.lease.Namespace, t.lease.Name, holder, t.lease.ResourceVersion}, t.deadline)
	e.Observer.Won(holder)

	// The context of work is cancelled only after the fence has closed.
	workCtx, cancelWork := context.WithCancelCause(context.WithoutCancel(ctx))
	termCtx, endTerm := context.WithCancelCause(ctx)
	worked := exits.Go(func() error {
		err := <-exits.Go(func() error { return work(workCtx) })
		endTerm(cmp.Or(err, ErrWorkReturned))
		return nil
	})
	// The cause cannot tell whether this Lease was lost, because work may have lost another.
	lost := t.renewUntilLost(termCtx)
	endTerm(lost)
	e.Fence.close()
	ended := time.Now()
	t.limitDeadline(ended.Add(e.Config.RenewDeadline.Duration))
	e.Fence.cancelWritesAfter(t.answerTimeout(lost != nil))
	cause := context.Cause(termCtx)
	cancelWork(cause)
	if lost == nil && t.stretched {
		// The Lease may not be released, and then the next term should wait no longer than usual.
		_ = t.renew(context.WithoutCancel(ctx), ended, 0, releaseTimeout)
	}

	<-worked
	if lost == nil && e.Fence.drain() {
		t.release(ctx)
	}
	return cause
}

func holderOf(lease *coordinationv1.Lease) string { return ptr.Deref(lease.Spec.HolderIdentity, "") }
