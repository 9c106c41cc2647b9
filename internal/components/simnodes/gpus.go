package simnodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

const (
	cardSlots     = 10
	cardMemoryMiB = 16384
	// cardsAnnotation records how many cards the node was last given. A user's edits
	// to the cards are kept until that number changes.
	cardsAnnotation = "master/simulated-gpus"
)

// fitCards registers count cards on a node, as the device plugin would.
func fitCards(node *corev1.Node, count int) (changed bool) {
	if cmp.Or(node.Annotations[cardsAnnotation], "0") == strconv.Itoa(count) {
		return false
	}
	cards := make([]hami.Card, count)
	for i := range cards {
		cards[i] = hami.Card{
			ID: fmt.Sprintf("GPU-%s-%d", node.Name, i), Index: i, Slots: cardSlots, MemoryMiB: cardMemoryMiB, Cores: 100,
			Type: "NVIDIA-Simulated", Mode: "hami-core", Healthy: true,
		}
	}
	registered, _ := json.Marshal(cards) // numbers and strings always encode
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, hami.NodeCards, string(registered))
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, cardsAnnotation, strconv.Itoa(count))
	slots := *resource.NewQuantity(int64(count*cardSlots), resource.DecimalSI)
	node.Status.Capacity[hami.ResourceCards], node.Status.Allocatable[hami.ResourceCards] = slots, slots
	return true
}

// serveCards simulates the device plugin, which can serve only the pod that the
// node's GPU lock names.
func (s *simulator) serveCards(ctx context.Context, pod *corev1.Pod) error {
	nodes, name := s.client.CoreV1().Nodes(), cache.MetaObjectToName(pod)
	node, err := nodes.Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	phase := hami.PhaseFailed
	if hami.Holds(node, name) {
		phase = hami.PhaseSuccess
	}
	// The resourceVersion precondition keeps a stale cache from failing a pod that was
	// already served.
	patch := hami.AnnotationPatch(pod.ResourceVersion, map[string]*string{hami.BindPhase: &phase, hami.ToAllocate: new("")})
	if _, err := s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
		return err
	}
	return hami.Unlock(ctx, nodes, node.Name, name)
}

func markUnserved(pod *corev1.Pod) {
	pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "UnexpectedAdmissionError"
	pod.Status.Message = "The node's GPU lock did not name this pod"
}
