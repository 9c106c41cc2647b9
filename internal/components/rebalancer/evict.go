package rebalancer

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/gpu/hami"
)

// evict evicts a pod that has a target, or says what stands in the way.
func (l *loop) evict(ctx context.Context, pod *corev1.Pod, target string) (_ outcome, obstacle string) {
	owner := ownerOf(pod)
	peers, exceeded := l.cluster.podsOf(owner), l.round.limitReached(l.judge.policy.Limits, pod)
	switch until, retryAt := l.moves.backoffs[owner].until, l.moves.errorBackoffs[owner].until; {
	case l.judge.defersToExtender(pod) || !l.sharedGPU && metav1.HasAnnotation(pod.ObjectMeta, hami.Allocated):
		return extender, "a scheduler extender has a say in where it goes"
	case l.arrivals.isSettling(target):
		return settling, "that node has not settled, or a DaemonSet's pod there is not ready"
	case l.arrivals.hasJustChanged(pod.Spec.NodeName):
		return queued, "its own node has only just changed, and may change back"
	case gpu.Wanted(pod) && l.moves.sendsGPUPodTo(target):
		return queued, "another pod is on its way to that node's GPUs"
	case l.mayLoseGPUQuota(pod):
		return queued, "another GPU pod of its namespace is waiting, and could take its part of a ResourceQuota"
	case time.Now().Before(until):
		return backingOff, fmt.Sprintf("the last move of its owner's pods did not help, so they stay until %s", until.UTC().Format(time.RFC3339))
	case time.Now().Before(retryAt):
		return queued, fmt.Sprintf("the last eviction of its owner's pods failed, so they stay until %s", retryAt.UTC().Format(time.RFC3339))
	// This check uses only the cluster's state, so it also holds after a change of leader.
	case hasController(pod) && slices.ContainsFunc(peers, func(peer *corev1.Pod) bool { return peer.UID != pod.UID && !isServing(peer) }):
		return ownerUnready, "another pod of its owner is not ready"
	case exceeded != "":
		return limit, "this round has reached " + exceeded
	case l.DryRun:
		l.round.count(pod, 1)
		return wouldEvict, ""
	}
	// Retries are off, because a PodDisruptionBudget's refusal can ask the client to
	// wait ten seconds.
	err := l.client.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").MaxRetries(0).
		Body(&policyv1.Eviction{
			ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
			DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
		}).Do(ctx).Error()
	switch {
	case apierrors.HasStatusCause(err, policyv1.DisruptionBudgetCause):
		return budget, err.Error()
	case isRefusal(err):
		return failed, err.Error()
	}
	// After any other error the pod may be gone all the same, so its owner must lose no other.
	l.moves.begin(move{pod: pod, target: target, unanswered: err != nil, round: l.round}, peers)
	l.round.count(pod, 1)
	if err != nil {
		return failed, err.Error()
	}
	return evicted, ""
}

// mayLoseGPUQuota reports whether a waiting pod could take the quota that an eviction frees,
// which would leave the replacement Pending.
func (l *loop) mayLoseGPUQuota(pod *corev1.Pod) bool {
	return l.sharedGPU && gpu.Wanted(pod) && l.mayHaveGPUQuota(pod.Namespace) &&
		slices.ContainsFunc(l.cluster.podsBy(byNode, ""), func(unbound *corev1.Pod) bool {
			return unbound.Namespace == pod.Namespace && unbound.DeletionTimestamp == nil && gpu.Wanted(unbound)
		})
}

// severalBudgets is part of a refusal that has the code 500, and no reason or cause to know it by.
const severalBudgets = "more than one PodDisruptionBudget"

// isRefusal reports whether an error proves that a request had no effect.
func isRefusal(err error) bool {
	status, answered := errors.AsType[*apierrors.StatusError](err)
	return answered && (status.ErrStatus.Code < http.StatusInternalServerError || strings.Contains(status.ErrStatus.Message, severalBudgets))
}
