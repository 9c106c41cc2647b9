package simnodes

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

func TestContainersAreServedOneAtATime(t *testing.T) {
	const small, large = "a,NVIDIA,100,0:;", "b,NVIDIA,900,0:;"
	for _, c := range []struct {
		name string
		// asked is each container's nvidia.com/gpu.
		asked               []int64
		allocated, lockedBy string
		calls               int
		given, phase        string
		locked              bool
	}{
		{"each container asks", []int64{1, 0, 1}, small + ";" + large, "pod", 2, small + ";" + large, hami.PhaseSuccess, false},
		{"an entry that nobody asks for", []int64{0, 1}, small + large, "pod", 1, ";" + small, hami.PhaseAllocating, true},
		{"too few cards in the entry", []int64{2}, small, "pod", 1, ";", hami.PhaseFailed, false},
		{"another pod's lock", []int64{1}, small, "other", 1, ";", hami.PhaseFailed, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			lock := hami.Lock{Since: time.Now(), Pod: cache.NewObjectName("default", c.lockedBy)}
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: map[string]string{hami.NodeLock: lock.String()}}}
			pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: node.Name}, ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "pod", Annotations: map[string]string{
				hami.BindPhase: hami.PhaseAllocating, hami.Allocated: c.allocated, hami.ToAllocate: c.allocated, givenAnnotation: large,
			}}}
			for _, cards := range c.asked {
				limits := corev1.ResourceList{hami.ResourceCards: *resource.NewQuantity(cards, resource.DecimalSI)}
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Resources: corev1.ResourceRequirements{Limits: limits}})
			}
			s, calls := &simulator{client: fake.NewSimpleClientset(node, pod)}, 0
			for next, given := nextForCards(pod); next >= 0 && calls <= len(c.asked); next, given = nextForCards(pod) {
				calls++
				err := s.serveCards(t.Context(), pod, next, given)
				if err == nil {
					pod, err = s.client.CoreV1().Pods(pod.Namespace).Get(t.Context(), pod.Name, metav1.GetOptions{})
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			node, err := s.client.CoreV1().Nodes().Get(t.Context(), node.Name, metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			if calls != c.calls || pod.Annotations[givenAnnotation] != c.given || pod.Annotations[hami.BindPhase] != c.phase || hami.Holds(node, lock.Pod) != c.locked {
				t.Errorf("after %d calls the pod has %v, and the node %v", calls, pod.Annotations, node.Annotations)
			}
		})
	}
}
