package rebalancer

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// ownerOf identifies a pod's controller. For a pod that has none it is the pod's name,
// which is all that stays the same if something else creates the pod again.
func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return types.UID(pod.Namespace + "/" + cmp.Or(pod.GenerateName, pod.Name))
}

// hasController is false for a pod that may be unrelated to the others with its ownerOf.
func hasController(pod *corev1.Pod) bool { return metav1.GetControllerOfNoCopy(pod) != nil }

// replicasWanted returns how many pods the controller of a pod wants, which is zero once
// the controller is deleted. It knows only the kinds that the scheduler also watches.
func (c cluster) replicasWanted(pod *corev1.Pod) (replicas int, known bool) {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return 0, false
	}
	wanted := func(owner metav1.ObjectMeta, replicas *int32) (int, bool) {
		if owner.UID != ref.UID || owner.DeletionTimestamp != nil {
			return 0, true
		}
		return int(ptr.Deref(replicas, 1)), true
	}
	switch schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind) {
	case appsv1.SchemeGroupVersion.WithKind("ReplicaSet"):
		if owner, err := c.replicaSets.ReplicaSets(pod.Namespace).Get(ref.Name); err == nil {
			return wanted(owner.ObjectMeta, owner.Spec.Replicas)
		}
	case appsv1.SchemeGroupVersion.WithKind("StatefulSet"):
		if owner, err := c.statefulSets.StatefulSets(pod.Namespace).Get(ref.Name); err == nil {
			return wanted(owner.ObjectMeta, owner.Spec.Replicas)
		}
	case corev1.SchemeGroupVersion.WithKind("ReplicationController"):
		if owner, err := c.replicationControllers.ReplicationControllers(pod.Namespace).Get(ref.Name); err == nil {
			return wanted(owner.ObjectMeta, owner.Spec.Replicas)
		}
	default:
		return 0, false
	}
	return 0, true
}
