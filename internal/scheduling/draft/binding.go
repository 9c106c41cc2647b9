package draft

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/pkg/scheduler/prebind"
)

type bindingAnnotations map[string]string

func (b bindingAnnotations) Clone() fwk.StateData { return b }

// BindingAnnotations are those that the applier left for the pod's Binding.
func BindingAnnotations(state fwk.CycleState) map[string]string {
	data, _ := state.Read(prebind.DefaultApplier) // absent means none
	annotations, _ := data.(bindingAnnotations)
	return annotations
}

// Binding binds a pod and annotates it in one write.
func Binding(pod *corev1.Pod, node string, annotations map[string]string) *corev1.Binding {
	return &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
}
