package election

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	// failureRetry is the pause after a failed request, when the retry period is longer.
	failureRetry = 250 * time.Millisecond
	// releaseTimeout bounds a release. If the release fails, the Lease expires.
	releaseTimeout = time.Second
	// stretch is added to the retry period, the renew deadline and the Lease's duration alike
	// while the leader has no rival. The margins between the three stay as configured.
	stretch = 18 * time.Second
)

// term is an elector that holds the Lease.
type term struct {
	*Elector
	holder string
	lease  *coordinationv1.Lease
	// deadline counts from when the last successful write was sent, which is
	// before any other candidate can have seen it.
	deadline time.Time
	// stretched is set while the Lease may state a longer duration than the configured one.
	stretched bool
}

// renewUntilLost returns ErrLeaseLost, or nil when ctx ends first.
func (t *term) renewUntilLost(ctx context.Context) error {
	var rivals *contest
	if t.Rivals != nil {
		var stop func()
		rivals, stop = t.Rivals.follow(cache.NewObjectName(t.lease.Namespace, t.lease.Name))
		defer stop()
	}
	pause := t.Config.RetryPeriod.Duration
	failure := errors.New("the process did not run")
	var rivalAppears <-chan struct{}
	for {
		select {
		case <-ctx.Done():
		case <-time.After(min(pause, time.Until(t.deadline))):
		case <-rivalAppears:
		}
		began := time.Now()
		if ctx.Err() != nil {
			return nil
		} else if !began.Before(t.deadline) {
			return fmt.Errorf("%w: not renewed within %s: %w", ErrLeaseLost, t.Config.RenewDeadline.Duration, failure)
		}
		var extra time.Duration
		if rivalAppears = nil; rivals != nil && t.Rivals.absentFor(rivals, t.Config.LeaseDuration.Duration) {
			extra, rivalAppears = stretch, rivals.seen
		}
		// Half the renew deadline leaves time for a second try after one that hangs.
		err := t.renew(ctx, began, extra, t.Config.RenewDeadline.Duration/2)
		if ctx.Err() != nil {
			return nil
		}
		t.Observer.Renewed(time.Since(began), err)
		next := began.Add(t.Config.RenewDeadline.Duration + extra)
		switch {
		case errors.Is(err, ErrLeaseLost):
			return err
		case err != nil:
			failure, pause = err, min(t.Config.RetryPeriod.Duration, failureRetry)
		case t.Fence.setDeadline(next):
			t.deadline, pause = next, t.Config.RetryPeriod.Duration+extra
		}
	}
}

// renew writes the Lease with the configured duration plus extra. A write may be applied even
// if it fails, so a deadline that the new duration does not cover is given up beforehand.
func (t *term) renew(ctx context.Context, began time.Time, extra, timeout time.Duration) error {
	t.limitDeadline(began.Add(t.Config.RenewDeadline.Duration + extra))
	err := t.write(ctx, min(timeout, time.Until(t.deadline)), func(spec *coordinationv1.LeaseSpec) {
		spec.RenewTime, spec.LeaseDurationSeconds = ptr.To(metav1.NewMicroTime(began)), seconds(t.Config.LeaseDuration.Duration+extra)
	})
	t.stretched = extra > 0 || t.stretched && err != nil
	return err
}

func (t *term) limitDeadline(limit time.Time) {
	if limit.Before(t.deadline) {
		t.deadline = limit
		t.Fence.setDeadline(limit)
	}
}

func seconds(duration time.Duration) *int32 { return ptr.To(int32(math.Ceil(duration.Seconds()))) }

// answerTimeout is how long the writes of a term that has just ended may wait for their
// responses. Cancelling a write leaves its outcome unknown, but usually stops it, so that
// happens shortly before another candidate can acquire the Lease.
func (t *term) answerTimeout(lost bool) time.Duration {
	untilDeadline := time.Until(t.deadline)
	if lost && untilDeadline > 0 {
		return 0 // the Lease was taken or deleted
	}
	margin := t.Config.LeaseDuration.Duration - t.Config.RenewDeadline.Duration
	return min(untilDeadline+margin/2, requestTimeout)
}

// release frees the Lease in the form that client-go's elector does.
func (t *term) release(ctx context.Context) {
	err := t.write(context.WithoutCancel(ctx), releaseTimeout, func(spec *coordinationv1.LeaseSpec) {
		spec.HolderIdentity, spec.LeaseDurationSeconds, spec.RenewTime = ptr.To(""), ptr.To[int32](1), ptr.To(metav1.NowMicro())
	})
	if err == nil {
		t.Observer.Released()
	}
}

// write changes the Lease only if this term still holds it: every update carries the
// resourceVersion of a copy that names this holder.
func (t *term) write(ctx context.Context, timeout time.Duration, change func(*coordinationv1.LeaseSpec)) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for {
		changed := t.lease.DeepCopy()
		change(&changed.Spec)
		current, err := t.Leases.Update(ctx, changed, metav1.UpdateOptions{})
		conflict := apierrors.IsConflict(err)
		if conflict {
			current, err = t.Leases.Get(ctx, changed.Name, metav1.GetOptions{})
		}
		switch {
		case apierrors.IsNotFound(err):
			return fmt.Errorf("%w: it was deleted", ErrLeaseLost)
		case err != nil:
			return err
		case conflict && holderOf(current) != t.holder:
			return fmt.Errorf("%w: it is now held by %q", ErrLeaseLost, holderOf(current))
		}
		if t.lease = current; !conflict {
			return nil
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
