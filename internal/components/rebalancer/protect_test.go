package rebalancer

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/apis/scheduling"
	kubelettypes "k8s.io/kubernetes/pkg/kubelet/types"
)

func TestProtection(t *testing.T) {
	annotated := func(key, value string) podOption {
		return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
	}
	ownedBy := func(kind string, controller bool) podOption {
		return func(pod *corev1.Pod) {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Controller: &controller}}
		}
	}
	priority := func(value int32) podOption { return func(pod *corev1.Pod) { pod.Spec.Priority = &value } }
	volume := func(source corev1.VolumeSource) podOption {
		return func(pod *corev1.Pod) {
			pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{VolumeSource: source})
		}
	}
	replica, claim := ownedBy("ReplicaSet", true), volume(corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{}})
	emptyDir := volume(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	for _, c := range []struct {
		name    string
		options []podOption
		want    string
	}{
		{"a replica", []podOption{replica}, ""},
		{"a persistent volume", []podOption{replica, claim}, ""},
		{"the highest priority of a user", []podOption{replica, priority(scheduling.HighestUserDefinablePriority)}, ""},
		{"no owner", nil, "it has no owner to replace it"},
		{"an owner that is no controller", []podOption{ownedBy("ReplicaSet", false)}, "it has no owner to replace it"},
		{"a DaemonSet", []podOption{ownedBy("DaemonSet", true)}, "it belongs to a DaemonSet"},
		{"a mirror pod", []podOption{ownedBy("Node", true), annotated(corev1.MirrorPodAnnotationKey, "hash")}, "it is a static pod"},
		{"a pod from a file", []podOption{annotated(kubelettypes.ConfigSourceAnnotationKey, kubelettypes.FileSource)}, "it is a static pod"},
		{"a critical priority", []podOption{replica, priority(scheduling.SystemCriticalPriority)}, "it is critical"},
		{"an emptyDir", []podOption{replica, claim, emptyDir}, "it has local storage"},
		{"a hostPath", []podOption{replica, volume(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{}})}, "it has local storage"},
		{"the annotation lifts any protection", []podOption{emptyDir, annotated(evictAnnotation, "")}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := protection(testPod("web", "a", c.options...)); got != c.want {
				t.Errorf("the protection is %q, want %q", got, c.want)
			}
		})
	}
}
