package simnodes

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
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
	// givenAnnotation records on a pod what each container was given, in the format
	// of an allocation. A real container would find that in its environment.
	givenAnnotation = "master/simulated-gpu-shares"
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
			Type: "NVIDIA-Simulated", Mode: hami.ModeCore, Healthy: true,
		}
	}
	registered, _ := json.Marshal(cards) // numbers and strings always encode
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, hami.NodeCards, string(registered))
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, cardsAnnotation, strconv.Itoa(count))
	slots := *resource.NewQuantity(int64(count*cardSlots), resource.DecimalSI)
	node.Status.Capacity[hami.ResourceCards], node.Status.Allocatable[hami.ResourceCards] = slots, slots
	return true
}

// nextForCards returns the position of the next container for which the kubelet would
// call the device plugin, or -1, and what the containers have been given so far. The
// kubelet calls only for a container that asks for nvidia.com/gpu.
func nextForCards(pod *corev1.Pod) (next int, given hami.Allocation) {
	if pod.Annotations[hami.BindPhase] != hami.PhaseAllocating {
		return -1, nil
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	given = make(hami.Allocation, len(containers))
	// Until an entry has been handed out, the record can only be a copy of another pod's.
	if pod.Annotations[hami.ToAllocate] != pod.Annotations[hami.Allocated] {
		recorded, _ := hami.ParseAllocation(pod.Annotations[givenAnnotation]) // a malformed record counts as none
		copy(given, recorded)
	}
	for i, container := range containers {
		if cardsAskedBy(container) > 0 && len(given[i]) == 0 {
			return i, given
		}
	}
	return -1, given
}

func cardsAskedBy(container corev1.Container) int64 {
	return container.Resources.Limits.Name(hami.ResourceCards, resource.DecimalSI).Value()
}

// serveCards simulates one call of the device plugin, which is not told whom it
// serves. It hands out the first entry that is left for the pod that the node's lock
// names, and unlocks the node once none is left.
func (s *simulator) serveCards(ctx context.Context, pod *corev1.Pod, next int, given hami.Allocation) error {
	nodes, name := s.client.CoreV1().Nodes(), cache.MetaObjectToName(pod)
	node, err := nodes.Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	left, _ := hami.ParseAllocation(pod.Annotations[hami.ToAllocate]) // a malformed one has no entry
	hasCards := func(shares []hami.Share) bool { return len(shares) > 0 }
	first, asked := slices.IndexFunc(left, hasCards), cardsAskedBy(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)[next])
	phase := hami.PhaseFailed
	if hami.Holds(node, name) && first >= 0 && int64(len(left[first])) == asked {
		given[next], left[first] = left[first], nil
		if phase = hami.PhaseSuccess; slices.ContainsFunc(left, hasCards) {
			phase = hami.PhaseAllocating
		}
	}
	// The resourceVersion precondition keeps a stale cache from serving a container twice.
	patch := hami.AnnotationPatch(pod.ResourceVersion, map[string]*string{
		hami.BindPhase: &phase, hami.ToAllocate: new(left.String()), givenAnnotation: new(given.String()),
	})
	_, err = s.client.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil || phase == hami.PhaseAllocating {
		return err
	}
	return hami.Unlock(ctx, nodes, node.Name, name)
}

func markUnserved(pod *corev1.Pod) {
	pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "UnexpectedAdmissionError"
	pod.Status.Message = "The node's GPU lock did not name this pod, or the pod's allocation does not match its containers"
}
