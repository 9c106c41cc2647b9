package rebalancer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/master/master/internal/components/rebalancer/policy"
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
	slices.SortFunc(pods, inOrderOfEviction)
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

// inOrderOfEviction decides who moves when capacity or the eviction limit is short: pods
// that prefer to stay come last, and otherwise a higher priority comes first.
func inOrderOfEviction(a, b *corev1.Pod) int {
	switch stays := policy.PrefersToStay(a); {
	case stays == policy.PrefersToStay(b):
		return cmp.Or(cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	case stays:
		return 1
	default:
		return -1
	}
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

// consider returns the verdict on a lifted pod. A protected pod keeps the target that it
// would have had.
func (l *loop) consider(ctx context.Context, pod *corev1.Pod) (verdict, error) {
	v, err := l.judge.consider(ctx, pod)
	if v.target == "" || err != nil {
		return v, err
	}
	allowed, protections := l.judge.policy.Allowing(pod, l.cluster.claims)
	if protections[v.rule] == "" {
		return v, nil
	}
	// The pod may still have to move for another rule, against which it is not protected.
	others := l.judge
	others.policy = allowed
	if other, err := others.consider(ctx, pod); other.target != "" || err != nil {
		return other, err
	}
	v.obstacle, v.detail = protected, fmt.Sprintf("%s; annotate it with %s to allow this", protections[v.rule], policy.EvictAnnotation)
	return v, nil
}

// decide acts on a lifted pod, and returns the node to expect it on.
func (l *loop) decide(ctx context.Context, pod *corev1.Pod) string {
	v, err := l.consider(ctx, pod)
	result, detail := v.obstacle, v.detail
	if err != nil {
		result, detail = failed, err.Error()
	} else if v.target != "" && v.obstacle == "" {
		var obstacle string
		result, obstacle = l.evict(ctx, pod, v.target)
		detail = cmp.Or(obstacle, detail)
	}
	l.report.decided(pod, result, v.target, detail)

	if _, moving := l.moves.underway[ownerOf(pod)]; moving || result == wouldEvict {
		return v.target
	}
	switch result {
	case queued, ownerUnready, budget, failed:
		l.round.waiting.Insert(ownerOf(pod))
		l.nextRetry = time.Now().Add(retryDelay)
	case noRoom, belowMargin:
		l.round.crowdedOut.Insert(ownerOf(pod))
	case limit:
		// In a dry run, or under a limit of zero, another round would only repeat this one.
		if !l.DryRun && l.round.total > 0 && l.nextRound.IsZero() {
			l.nextRound = time.Now().Add(max(l.SettleTime, retryDelay))
		}
	}
	return pod.Spec.NodeName
}
