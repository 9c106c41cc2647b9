package rebalancer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	// When room or a limit is short, the more important pods get it.
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(corev1helpers.PodPriority(b), corev1helpers.PodPriority(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, pod := range pods {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// The end of that move brings another pass.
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

// isCandidate leaves out the pods of a node that is down, which upstream evicts,
// or cordoned, which is not a request to drain it.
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
		var hindrance string
		result, hindrance = l.evict(ctx, pod, v.target)
		detail = cmp.Or(hindrance, detail)
	}
	l.report.decided(pod, result, v.target, detail)

	switch result {
	case evicted, wouldEvict:
		l.round.count(pod)
		return v.target
	case ownerUnready, budget, failed:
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

// evict evicts a pod that has a target, or says what stands in the way.
func (l *loop) evict(ctx context.Context, pod *corev1.Pod, target string) (_ outcome, hindrance string) {
	owner := ownerOf(pod)
	peers, exceeded := l.cluster.podsOf(owner), l.round.limitReached(l.judge.policy.Limits, pod)
	switch until := l.moves.backoffs[owner].until; {
	case protection(pod) != "":
		return protected, fmt.Sprintf("%s; annotate it with %s to allow this", protection(pod), evictAnnotation)
	case l.judge.defersToExtender(pod):
		return extender, "a scheduler extender has a say in where it goes"
	case l.arrivals.isSettling(target):
		return settling, "that node has not settled, or a DaemonSet's pod there is not ready"
	case time.Now().Before(until):
		return backingOff, fmt.Sprintf("the last move of its owner's pods did not help, so they stay until %s", until.UTC().Format(time.RFC3339))
	// This needs no memory, so it holds across a change of leader too.
	case slices.ContainsFunc(peers, func(peer *corev1.Pod) bool { return peer.UID != pod.UID && !isServing(peer) }):
		return ownerUnready, "another pod of its owner is not ready"
	case exceeded != "":
		return limit, "this round has reached " + exceeded
	case l.DryRun:
		return wouldEvict, ""
	}
	// Without retries: a budget's refusal can ask for a pause of ten seconds.
	err := l.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).Do(ctx).Error()
	switch {
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return budget, err.Error()
	case err != nil:
		return failed, err.Error()
	}
	if metav1.GetControllerOfNoCopy(pod) != nil {
		l.moves.begin(pod, target, peers)
	}
	return evicted, ""
}
