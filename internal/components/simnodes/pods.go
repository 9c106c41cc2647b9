package simnodes

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

func (s *simulator) syncPod(ctx context.Context, key cache.ObjectName) error {
	pod, err := s.pods.Pods(key.Namespace).Get(key.Name)
	if err != nil {
		s.podIPs.release(key)
		return ignoreNotFound(err)
	}
	if !s.wants(pod.Spec.NodeName) {
		return nil
	}
	if node, err := s.nodes.Get(pod.Spec.NodeName); err != nil || !isSimulated(node) || isDown(node) {
		return err
	}

	pods, finished := s.client.CoreV1().Pods(pod.Namespace), podutil.IsPodTerminal(pod)
	if pod.DeletionTimestamp != nil && finished {
		if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0 {
			return nil // only finalizers are left
		}
		return ignoreNotFound(pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0), Preconditions: metav1.NewUIDPreconditions(string(pod.UID)),
		}))
	}
	if finished {
		return nil
	}
	updated := pod.DeepCopy()
	switch next, given := nextForCards(pod); {
	case pod.DeletionTimestamp != nil:
		markStopped(updated)
	case next >= 0:
		return ignoreNotFound(s.serveCards(ctx, pod, next, given))
	case pod.Annotations[hami.BindPhase] == hami.PhaseFailed:
		markUnserved(updated)
	default:
		markRunning(updated, s.podIPs.assign(key))
		if left := timeLeft(pod); finishes(pod) && left > 0 {
			s.podQueue.AddAfter(key, left)
		} else if finishes(pod) {
			markSucceeded(updated)
		}
	}
	if equality.Semantic.DeepEqual(pod.Status, updated.Status) {
		return nil
	}
	_, err = pods.UpdateStatus(ctx, updated, metav1.UpdateOptions{})
	return ignoreNotFound(err)
}

func markRunning(pod *corev1.Pod, ip string) {
	status := &pod.Status
	if status.StartTime == nil {
		status.StartTime = ptr.To(metav1.Now())
	}
	if status.PodIP == "" {
		status.PodIP, status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	}
	status.Phase, status.ObservedGeneration = corev1.PodRunning, pod.Generation
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, container := range pod.Spec.InitContainers {
		isSidecar := ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(container, isSidecar, *status.StartTime))
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(container, true, *status.StartTime))
	}
	for _, condition := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady} {
		setCondition(pod, condition, true)
	}
	setCondition(pod, corev1.PodReady, !slices.ContainsFunc(pod.Spec.ReadinessGates, func(gate corev1.PodReadinessGate) bool {
		_, condition := podutil.GetPodCondition(status, gate.ConditionType)
		return condition == nil || condition.Status != corev1.ConditionTrue
	}))
}

// markStopped ends a deleted pod as a kubelet does. Jobs wait for this phase.
func markStopped(pod *corev1.Pod) {
	pod.Status.Phase = corev1.PodFailed
	setCondition(pod, corev1.ContainersReady, false)
	setCondition(pod, corev1.PodReady, false)
}

func containerStatus(container corev1.Container, running bool, since metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: container.Name, Image: container.Image, Ready: true, Started: &running}
	if running {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: since}
	} else {
		status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: since, FinishedAt: since}
	}
	return status
}

func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, holds bool) {
	condition := corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse}
	if holds {
		condition.Status = corev1.ConditionTrue
	}
	podutil.UpdatePodCondition(&pod.Status, &condition)
}
