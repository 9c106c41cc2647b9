package gpu

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/scheduling/gpu/hami"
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
	pod *corev1.Pod
	// needs has an item for each container, init containers first.
	needs                                            []need
	useTypes, avoidTypes, useIDs, avoidIDs, useModes []string
	// oneNUMANode keeps each container's cards on one NUMA node.
	oneNUMANode bool
	policies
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

// ParseRequest returns an error for a request that no card could meet, or that the
// device plugin could not serve.
func ParseRequest(pod *corev1.Pod) (*Request, error) {
	if err := CheckContainers(pod); err != nil {
		return nil, err
	}
	list := func(key string) []string { return hami.List(pod.Annotations[key]) }
	r := &Request{
		pod: pod, needs: needsOf(pod), useModes: list(hami.UseModes),
		useTypes: list(hami.UseTypes), avoidTypes: list(hami.AvoidTypes), useIDs: list(hami.UseIDs), avoidIDs: list(hami.AvoidIDs),
	}
	var err error
	if r.policies, err = policiesOf(pod); err != nil {
		return nil, err
	}
	if value, set := pod.Annotations[hami.BindNUMA]; set {
		if r.oneNUMANode, err = strconv.ParseBool(value); err != nil {
			return nil, fmt.Errorf("the annotation %s must be true or false, not %.64q", hami.BindNUMA, value)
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

// OmitsCards reports whether a container asks for part of a card, and not for the card itself.
func OmitsCards(container corev1.Container) bool {
	_, set := container.Resources.Limits[hami.ResourceCards]
	return !set && needOf(container).cards > 0
}

// CheckContainers returns an error if the device plugin could not hold a GPU pod's
// containers to their shares.
func CheckContainers(pod *corev1.Pod) error {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		// The kubelet would not ask for this container's entry, and the next container would get it.
		if OmitsCards(container) {
			return fmt.Errorf("container %s asks for part of a GPU without %s, so the kubelet would give it no card; add `%[2]s: 1` to its limits",
				container.Name, hami.ResourceCards)
		}
		if security := container.SecurityContext; security != nil && ptr.Deref(security.Privileged, false) {
			return fmt.Errorf("container %s is privileged, and so could use every GPU of its node; remove privileged, or the pod's GPU request", container.Name)
		}
	}
	return nil
}

func (r *Request) selects(card hami.Card) bool {
	isType := func(part string) bool { return strings.Contains(strings.ToLower(card.Type), strings.ToLower(part)) }
	return (len(r.useTypes) == 0 || slices.ContainsFunc(r.useTypes, isType)) && !slices.ContainsFunc(r.avoidTypes, isType) &&
		(len(r.useIDs) == 0 || slices.Contains(r.useIDs, card.ID)) && !slices.Contains(r.avoidIDs, card.ID) &&
		(len(r.useModes) == 0 || slices.Contains(r.useModes, cmp.Or(card.Mode, hami.ModeCore)))
}
