package simnodes

import (
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// keepRunningAnnotation, while "true" on a pod, keeps the pod from succeeding.
	keepRunningAnnotation = "master/simulated-keep-running"
	helmHookAnnotation    = "helm.sh/hook"

	// runTime counts from the pod's start time, which is rounded down to a second.
	runTime = 2 * time.Second
)

// finishes reports whether something waits for the pod to succeed. Other pods that are
// never restarted keep running, because they often stand for long work, as in a test
// of scheduling.
func finishes(pod *corev1.Pod) bool {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways || pod.Annotations[keepRunningAnnotation] == "true" {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(pod)
	ofJob := owner != nil && owner.Kind == "Job" && owner.APIVersion == batchv1.SchemeGroupVersion.String()
	return ofJob || pod.Annotations[helmHookAnnotation] != ""
}

// timeLeft returns how much longer a pod that finishes has to run.
func timeLeft(pod *corev1.Pod) time.Duration {
	if pod.Status.Phase != corev1.PodRunning || pod.Status.StartTime == nil {
		return runTime
	}
	return runTime - time.Since(pod.Status.StartTime.Time)
}

// markSucceeded ends every container of a running pod with the exit code 0.
func markSucceeded(pod *corev1.Pod) {
	status := &pod.Status
	status.Phase = corev1.PodSucceeded
	for _, containers := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
		for i := range containers {
			if container := &containers[i]; container.State.Running != nil {
				ended := &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: container.State.Running.StartedAt, FinishedAt: metav1.Now()}
				container.State, container.Ready, container.Started = corev1.ContainerState{Terminated: ended}, false, new(false)
			}
		}
	}
	for _, condition := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.ContainersReady, corev1.PodReady} {
		setCondition(pod, condition, false)
	}
}
