package gpu

import (
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// policy says whether the fuller or the emptier of two places is preferred.
type policy string

const (
	binpack policy = "binpack"
	spread  policy = "spread"
)

// need is what one container asks of each of its cards.
type need struct {
	cards int64
	// memoryMiB counts if it is above zero, and otherwise memoryPercent.
	memoryMiB, memoryPercent, cores int64
	// brief marks an init container that ends before the next container starts.
	brief bool
}

func (n need) memoryOn(card hami.Card) int64 {
	if n.memoryMiB > 0 {
		return n.memoryMiB
	}
	return max(1, int64(card.MemoryMiB)*n.memoryPercent/100)
}

// Request is what a pod asks for.
type Request struct {
	pod types.UID
	// needs has an item for each container, init containers first.
	needs                                  []need
	useTypes, avoidTypes, useIDs, avoidIDs []string
	nodePolicy, cardPolicy                 policy
}

// Wanted reports whether a pod asks for any part of a card.
func Wanted(pod *corev1.Pod) bool {
	wants := func(container corev1.Container) bool { return needOf(container).cards > 0 }
	return slices.ContainsFunc(pod.Spec.Containers, wants) || slices.ContainsFunc(pod.Spec.InitContainers, wants)
}

// needOf reads only limits, which the API requires for extended resources. The
// device plugin treats zero memory as unlimited, so zero counts as unset.
func needOf(container corev1.Container) need {
	amount := func(name corev1.ResourceName) int64 {
		quantity := container.Resources.Limits[name]
		if quantity.CmpInt64(math.MaxInt32) > 0 {
			return math.MaxInt32 + 1 // more than any card has, and safe to add up
		}
		return quantity.Value()
	}
	n := need{
		cards: amount(hami.ResourceCards), cores: amount(hami.ResourceCores),
		memoryMiB: amount(hami.ResourceMemory), memoryPercent: amount(hami.ResourceMemoryPercent),
	}
	if _, set := container.Resources.Limits[hami.ResourceCards]; !set && n != (need{}) {
		n.cards = 1
	}
	if n.memoryMiB == 0 && n.memoryPercent == 0 {
		n.memoryPercent = 100
	}
	if _, set := container.Resources.Limits[hami.ResourceCores]; !set && n.memoryMiB == 0 && n.memoryPercent == 100 {
		n.cores = 100
	}
	return n
}

func needsOf(pod *corev1.Pod) []need {
	var needs []need
	for i, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		n := needOf(container)
		n.brief = i < len(pod.Spec.InitContainers) && ptr.Deref(container.RestartPolicy, "") != corev1.ContainerRestartPolicyAlways
		needs = append(needs, n)
	}
	return needs
}

// ParseRequest returns an error for a request that no card could meet.
func ParseRequest(pod *corev1.Pod) (*Request, error) {
	list := func(key string) []string {
		items := strings.Split(pod.Annotations[key], ",")
		for i := range items {
			items[i] = strings.TrimSpace(items[i])
		}
		return slices.DeleteFunc(items, func(item string) bool { return item == "" })
	}
	r := &Request{
		pod: pod.UID, needs: needsOf(pod), nodePolicy: binpack, cardPolicy: spread,
		useTypes: list(hami.UseTypes), avoidTypes: list(hami.AvoidTypes), useIDs: list(hami.UseIDs), avoidIDs: list(hami.AvoidIDs),
	}
	for key, setting := range map[string]*policy{hami.NodePolicy: &r.nodePolicy, hami.CardPolicy: &r.cardPolicy} {
		if value, set := pod.Annotations[key]; set {
			if *setting = policy(value); *setting != binpack && *setting != spread {
				return nil, fmt.Errorf("the annotation %s must be binpack or spread, not %q", key, value)
			}
		}
	}
	for _, n := range r.needs {
		for name, percent := range map[corev1.ResourceName]int64{hami.ResourceCores: n.cores, hami.ResourceMemoryPercent: n.memoryPercent} {
			if percent > 100 {
				return nil, fmt.Errorf("the pod can never fit: %s is a percentage of each card, and at most 100", name)
			}
		}
	}
	return r, nil
}

func (r *Request) selects(card hami.Card) bool {
	isType := func(part string) bool { return strings.Contains(strings.ToLower(card.Type), strings.ToLower(part)) }
	return (len(r.useTypes) == 0 || slices.ContainsFunc(r.useTypes, isType)) && !slices.ContainsFunc(r.avoidTypes, isType) &&
		(len(r.useIDs) == 0 || slices.Contains(r.useIDs, card.ID)) && !slices.Contains(r.avoidIDs, card.ID)
}
