package election

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// candidate is an elector that does not hold the Lease yet.
type candidate struct {
	*Elector
	holder string

	// seen is the Lease as last read, and seenAt is when it last changed. Expiry is measured
	// from seenAt on the local clock, so clock skew does not matter.
	seen   *coordinationv1.Lease
	seenAt time.Time
}

func (e *Elector) campaign(ctx context.Context, holder string) (*term, error) {
	ctx, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	c := &candidate{Elector: e, holder: holder}
	var changes <-chan watch.Event
	for {
		won, err := c.try(ctx)
		pause := e.Config.RetryPeriod.Duration
		switch {
		case won != nil:
			return won, nil
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
			pause = min(pause, failureRetry) // another candidate was quicker
		case err != nil:
			e.Observer.Unreachable(err)
		default:
			e.Observer.Standby(holderOf(c.seen))
			pause = min(pause, c.remaining())
			if changes == nil {
				changes = c.watch(ctx)
			}
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		case _, open := <-changes:
			if !open {
				changes = nil
				sleep(ctx, min(pause, failureRetry))
			}
		}
	}
}

// watch watches the Lease until ctx ends. A watch only makes the next try happen sooner,
// so a candidate without permission to watch still works.
func (c *candidate) watch(ctx context.Context) <-chan watch.Event {
	ctx, cancel := context.WithCancel(ctx)
	giveUp := time.AfterFunc(c.Config.RetryPeriod.Duration, cancel)
	defer giveUp.Stop()
	watcher, err := c.Leases.Watch(ctx, metav1.ListOptions{
		FieldSelector: fields.OneTermEqualSelector("metadata.name", c.Config.ResourceName).String(),
	})
	if err != nil {
		cancel()
		return nil
	}
	context.AfterFunc(ctx, watcher.Stop)
	return watcher.ResultChan()
}

// try acquires the Lease if it is free. It returns nil, nil while another holder has the Lease.
func (c *candidate) try(ctx context.Context) (*term, error) {
	ctx, cancel := context.WithTimeout(ctx, c.Config.RenewDeadline.Duration)
	defer cancel()
	lease, err := c.Leases.Get(ctx, c.Config.ResourceName, metav1.GetOptions{})
	missing := apierrors.IsNotFound(err)
	switch {
	case missing:
		// Keep c.seen, because deleting a Lease does not stop its holder.
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: c.Config.ResourceNamespace, Name: c.Config.ResourceName}}
	case err != nil:
		return nil, err
	case c.seen == nil || holderOf(lease) != holderOf(c.seen) || !lease.Spec.RenewTime.Equal(c.seen.Spec.RenewTime):
		c.seen, c.seenAt = lease.DeepCopy(), time.Now()
	}
	if c.remaining() > 0 {
		return nil, nil
	}

	began := time.Now()
	now := metav1.NewMicroTime(began)
	transitions := ptr.Deref(lease.Spec.LeaseTransitions, -1) + 1
	lease.Spec.HolderIdentity = &c.holder
	lease.Spec.LeaseDurationSeconds = seconds(c.Config.LeaseDuration.Duration)
	lease.Spec.AcquireTime, lease.Spec.RenewTime, lease.Spec.LeaseTransitions = &now, &now, &transitions
	if missing {
		lease, err = c.Leases.Create(ctx, lease, metav1.CreateOptions{})
	} else {
		lease, err = c.Leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		return nil, err
	}
	return &term{Elector: c.Elector, holder: c.holder, lease: lease, deadline: began.Add(c.Config.RenewDeadline.Duration)}, nil
}

// remaining is how long the holder last seen may still be writing.
func (c *candidate) remaining() time.Duration {
	if c.seen == nil {
		return 0
	}
	// The Lease names this candidate if an earlier write succeeded but its response was lost.
	if holder := holderOf(c.seen); holder == "" || holder == c.holder || c.Process.cannotWrite(holder) {
		return 0
	}
	duration := time.Duration(ptr.Deref(c.seen.Spec.LeaseDurationSeconds, 0)) * time.Second
	left := time.Until(c.seenAt.Add(duration))
	// A Lease is stretched to cover a longer deadline, which a term that has ended no longer has.
	if ended := c.Process.endOf(holderOf(c.seen)); c.Rivals != nil && !ended.IsZero() {
		return min(left, time.Until(ended.Add(c.Config.LeaseDuration.Duration)))
	}
	return left
}
