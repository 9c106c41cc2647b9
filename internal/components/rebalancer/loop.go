package rebalancer

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// finishMoves ends the moves whose replacement is ready or overdue, and reports
// whether there were any.
func (l *loop) finishMoves(ctx context.Context) (finished bool, err error) {
	for owner, m := range l.moves.underway {
		replacement := m.replacement(l.cluster.podsOf(owner))
		switch {
		case replacement != nil && isServing(replacement):
			helped, err := l.helped(ctx, m, replacement)
			if err != nil {
				return false, err
			}
			if helped {
				l.moves.end(owner, true)
				l.report.moved(replacement, true, fmt.Sprintf("Replaces %s, from %s", m.pod.Name, m.pod.Spec.NodeName))
			} else {
				l.giveUp(replacement, m, "its replacement went to "+replacement.Spec.NodeName)
			}
		case time.Since(m.began) > moveTimeout:
			l.giveUp(m.pod, m, fmt.Sprintf("no replacement was ready after %s", moveTimeout))
		default:
			continue
		}
		l.round.waiting.Insert(owner)
		finished = true
	}
	return finished, nil
}

// helped reports whether a move succeeded. A node other than the target counts if
// the replacement would not be moved from it, because the scheduler breaks ties at
// random.
func (l *loop) helped(ctx context.Context, m move, replacement *corev1.Pod) (bool, error) {
	if node := replacement.Spec.NodeName; node == m.target || node == m.pod.Spec.NodeName {
		return node == m.target, nil
	}
	if _, err := l.loadModel(); err != nil {
		return false, err
	}
	if l.judge.lift(ctx, replacement) != nil {
		return false, nil // the replacement or its node is already gone
	}
	v, err := l.judge.consider(ctx, replacement)
	return err == nil && v.target == "", nil
}

func (l *loop) giveUp(about *corev1.Pod, m move, why string) {
	pause := l.moves.end(ownerOf(m.pod), false)
	l.report.moved(about, false, fmt.Sprintf("Evicting %s for %s did not help: %s. Its owner's pods stay for %s", m.pod.Name, m.target, why, pause))
}
