package rebalancer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/pkg/config"
)

const (
	// tick is how often the loop checks the caches for work.
	tick = 100 * time.Millisecond
	// retryDelay is the pause before a pod that had to wait is looked at again.
	retryDelay = 5 * time.Second
)

// loop does the work of one term. A trigger begins a round with a pass over every
// pod. Further passes retry the owners whose pods had to wait.
type loop struct {
	config.Rebalancer
	client   kubernetes.Interface
	cluster  cluster
	arrivals *arrivals
	judge    judge
	report   *report
	moves    moves
	// sharedGPU is set if the model includes the shared GPU plugin.
	sharedGPU bool
	// mayHaveGPUQuota asks that plugin's allocator about a namespace.
	mayHaveGPUQuota func(namespace string) bool

	round        *round
	nextInterval time.Time
	// nextRound and nextRetry are zero when nothing is due.
	nextRound, nextRetry time.Time
}

func (l *loop) run(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, tick, true, func(ctx context.Context) (bool, error) { return false, l.step(ctx) })
}

func (l *loop) step(ctx context.Context) error {
	now := time.Now()
	due := func(at time.Time) bool { return !at.IsZero() && !now.Before(at) }
	finished, err := l.finishMoves(ctx)
	if err != nil {
		return err
	}
	var cause trigger
	switch {
	case l.arrivals.takeSettled(ctx):
		cause = triggerNode
	case l.Interval > 0 && due(l.nextInterval):
		cause = triggerInterval
	case due(l.nextRound):
		cause = triggerLimit
	case finished || due(l.nextRetry):
		return l.pass(ctx, triggerFollowUp)
	default:
		return nil
	}
	l.round, l.nextRound, l.nextInterval = newRound(), time.Time{}, now.Add(l.Interval)
	return l.pass(ctx, cause)
}
