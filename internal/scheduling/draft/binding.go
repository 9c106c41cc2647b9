package draft

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/pkg/scheduler/prebind"
)

// bindingEdits are the edits that the applier left for the pod's Binding.
type bindingEdits struct{ annotations, labels map[string]string }

func (b bindingEdits) Clone() fwk.StateData { return b }

func editsFor(state fwk.CycleState) bindingEdits {
	data, _ := state.Read(prebind.DefaultApplier) // absent means none
	edits, _ := data.(bindingEdits)
	return edits
}

// BindingAnnotations are those that the applier left for the pod's Binding.
func BindingAnnotations(state fwk.CycleState) map[string]string { return editsFor(state).annotations }

// BindingLabels are those that the applier left for the pod's Binding.
func BindingLabels(state fwk.CycleState) map[string]string { return editsFor(state).labels }

// Binding binds a pod and annotates it in one write.
func Binding(pod *corev1.Pod, node string, annotations map[string]string) *corev1.Binding {
	return &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, Annotations: annotations},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
}
