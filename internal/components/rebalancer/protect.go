package rebalancer

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubelettypes "k8s.io/kubernetes/pkg/kubelet/types"
)

// evictAnnotation lifts a pod's protection, whatever its value.
const evictAnnotation = "descheduler.alpha.kubernetes.io/evict"

// protection returns the reason that a pod must not be evicted, or "" if there is none.
func protection(pod *corev1.Pod) string {
	owner := metav1.GetControllerOfNoCopy(pod)
	switch {
	case metav1.HasAnnotation(pod.ObjectMeta, evictAnnotation):
		return ""
	case kubelettypes.IsMirrorPod(pod) || kubelettypes.IsStaticPod(pod):
		return "it is a static pod"
	case owner == nil:
		return "it has no owner to replace it"
	case owner.Kind == "DaemonSet":
		return "it belongs to a DaemonSet"
	case kubelettypes.IsCriticalPod(pod):
		return "it is critical"
	case slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil || v.HostPath != nil }):
		return "it has local storage"
	default:
		return ""
	}
}
