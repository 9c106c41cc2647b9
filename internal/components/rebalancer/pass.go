package rebalancer

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
)

// pass judges pods and evicts those that may go.
func (l *loop) pass(ctx context.Context, cause trigger) error {
	defer passes.WithLabelValues(string(cause)).Inc()
	waiting := l.round.waiting
	l.round.waiting, l.nextRetry = sets.New[types.UID](), time.Time{}
	pods, err := l.loadModel()
	if err != nil {
		return err
	}
	l.report.keepOnly(pods)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool {
		return cause == triggerFollowUp && !waiting.Has(ownerOf(pod)) || !l.isCandidate(pod)
	})
	// When capacity or the eviction limit is short, pods with a higher priority go first.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range pods {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// An owner with a move in progress is skipped. Another pass runs when that move ends.
		if _, moving := l.moves.underway[ownerOf(pod)]; moving || l.judge.lift(ctx, pod) != nil {
			continue
		}
		if err := l.judge.put(pod, l.decide(ctx, pod)); err != nil {
			return err
		}
	}
	return nil
}

// loadModel brings the model up to date, and returns the cluster's pods.
func (l *loop) loadModel() ([]*corev1.Pod, error) {
	nodes, _ := l.cluster.nodes.Lister().List(labels.Everything())
	pods, _ := l.cluster.pods.Lister().List(labels.Everything())
	return pods, l.judge.load(nodes, l.moves.anticipate(pods))
}

// isCandidate reports whether a pod may be moved. It excludes pods on a node that
// is down, because upstream evicts them, and on a cordoned node, because a cordon
// is not a drain.
func (l *loop) isCandidate(pod *corev1.Pod) bool {
	node, err := l.cluster.nodes.Lister().Get(pod.Spec.NodeName)
	return err == nil && isAvailable(node) && pod.DeletionTimestamp == nil && l.judge.policy.Covers(pod.Namespace)
}

// decide acts on a lifted pod, and returns the node to expect it on.
func (l *loop) decide(ctx context.Context, pod *corev1.Pod) string {
	v, err := l.judge.consider(ctx, pod)
	result, detail := v.obstacle, v.detail
	if err != nil {
		result, detail = failed, err.Error()
	} else if v.target != "" {
		var obstacle string
		result, obstacle = l.evict(ctx, pod, v.target)
		detail = cmp.Or(obstacle, detail)
	}
	l.report.decided(pod, result, v.target, detail)

	switch result {
	case evicted, wouldEvict:
		l.round.count(pod)
		return v.target
	case queued, ownerUnready, budget, failed:
		l.round.waiting.Insert(ownerOf(pod))
		l.nextRetry = time.Now().Add(retryDelay)
	case limit:
		// In a dry run, or under a limit of zero, another round would only repeat this one.
		if !l.DryRun && l.round.total > 0 && l.nextRound.IsZero() {
			l.nextRound = time.Now().Add(max(l.SettleTime, retryDelay))
		}
	}
	return pod.Spec.NodeName
}
