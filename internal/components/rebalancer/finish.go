package rebalancer

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// finishMoves ends the moves whose outcome is known, and reports whether there were any.
func (l *loop) finishMoves(ctx context.Context) (finished bool, err error) {
	for owner, m := range l.moves.underway {
		if err := l.follow(ctx, owner, m); err != nil {
			return false, err
		}
		if _, goesOn := l.moves.underway[owner]; !goesOn {
			l.round.waiting.Insert(owner)
			finished = true
		}
	}
	return finished, nil
}

// follow ends a move if its outcome is known.
func (l *loop) follow(ctx context.Context, owner types.UID, m move) error {
	pods := slices.DeleteFunc(l.cluster.podsOf(owner), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	stillThere := slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == m.pod.UID })
	if m.unanswered {
		l.confirm(owner, m, stillThere)
		return nil
	}
	replacement, overdue := m.replacement(pods), time.Since(m.began) > moveTimeout
	wanted, ownerKnown := l.cluster.replicasWanted(m.pod)
	switch {
	case ownerKnown && (wanted == 0 || replacement == nil && !stillThere && wanted <= len(pods)):
		l.abandon(owner)
		l.report.cancelled(m.pod, "its owner was deleted or scaled down")
	case replacement != nil && isServing(replacement):
		helped, err := l.helped(ctx, m, replacement)
		if err != nil {
			return err
		}
		if helped {
			l.moves.end(owner, true)
			l.report.moved(replacement, true, fmt.Sprintf("Replaces %s, from %s", m.pod.Name, m.pod.Spec.NodeName))
		} else {
			l.giveUp(replacement, m, "its replacement went to "+replacement.Spec.NodeName)
		}
	case overdue && !ownerKnown && len(pods) == 0:
		l.abandon(owner)
		l.moves.end(owner, false)
		l.report.cancelled(m.pod, "it has no owner, or one that has no pods left and may have finished or been deleted")
	case overdue && replacement == nil && !hasController(m.pod):
		l.abandon(owner)
		l.report.cancelled(m.pod, "it has no owner")
	case overdue:
		l.giveUp(m.pod, m, fmt.Sprintf("no replacement was ready after %s", moveTimeout))
	}
	return nil
}

// abandon drops a move that will bring no pod to its target. The room that the model kept
// there is offered to the pods that found none.
func (l *loop) abandon(owner types.UID) {
	delete(l.moves.underway, owner)
	l.round.waiting = l.round.waiting.Union(l.round.crowdedOut)
	l.round.crowdedOut.Clear()
}

// confirm finds out whether an eviction that got no clear answer took effect.
func (l *loop) confirm(owner types.UID, m move, stillThere bool) {
	switch {
	case !stillThere:
		m.unanswered = false
		l.moves.underway[owner] = m
		l.report.decided(m.pod, evicted, m.target, "the eviction took effect in spite of its error")
	case time.Since(m.began) > retryDelay:
		l.abandon(owner)
		m.round.count(m.pod, -1)
		// Without a pause, a pod whose eviction always fails would hold its target for ever.
		l.moves.errorBackoffs.extend(owner, initialErrorBackoff, maxErrorBackoff)
	}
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
	v, err := l.consider(ctx, replacement)
	return err == nil && (v.target == "" || v.obstacle == protected), nil
}

func (l *loop) giveUp(about *corev1.Pod, m move, why string) {
	pause := l.moves.end(ownerOf(m.pod), false)
	l.report.moved(about, false, fmt.Sprintf("Evicting %s for %s did not help: %s. Its owner's pods stay for %s", m.pod.Name, m.target, why, pause))
}
