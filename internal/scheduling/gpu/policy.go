package gpu

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// The values of the two policy annotations. A node policy is one of the first two.
const (
	binpack = "binpack"
	spread  = "spread"
	// numa prefers the cards of the lowest NUMA node.
	numa = "numa"
	// mutex accepts only unused cards.
	mutex = "mutex"
	// topologyAware is accepted, and reported as having no effect.
	topologyAware = "topology-aware"
)

// policies say which of the places that fit a pod are preferred.
type policies struct {
	// nodePolicy is empty if the choice of node is left to the scheduler's other plugins.
	nodePolicy string
	// cardPolicies are applied in their order.
	cardPolicies []string
	// preferred is the pod's preferred node affinity, or nil.
	preferred *nodeaffinity.PreferredSchedulingTerms
}

func policiesOf(pod *corev1.Pod) (p policies, err error) {
	var set bool
	switch p.nodePolicy, set = pod.Annotations[hami.NodePolicy]; {
	case set && p.nodePolicy != binpack && p.nodePolicy != spread:
		return p, fmt.Errorf("the annotation %s must be binpack or spread, not %.64q", hami.NodePolicy, p.nodePolicy)
	case !set && !prefersNeighbours(pod):
		p.nodePolicy = binpack
	}
	for _, policy := range append(hami.List(pod.Annotations[hami.CardPolicy]), spread) {
		if !slices.Contains([]string{binpack, spread, numa, mutex, topologyAware}, policy) {
			return p, fmt.Errorf("the annotation %s must list binpack, spread, numa or mutex, not %.64q", hami.CardPolicy, policy)
		}
		if !slices.Contains(p.cardPolicies, policy) {
			p.cardPolicies = append(p.cardPolicies, policy)
		}
	}
	if affinity := pod.Spec.Affinity; affinity != nil && affinity.NodeAffinity != nil {
		p.preferred, err = nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return p, err
}

// prefersNeighbours reports whether a pod says which pods it would rather be near
// to, or apart from. The default node policy would outweigh that.
func prefersNeighbours(pod *corev1.Pod) bool {
	affinity := cmp.Or(pod.Spec.Affinity, &corev1.Affinity{})
	return affinity.PodAffinity != nil && len(affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		affinity.PodAntiAffinity != nil && len(affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 ||
		slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == corev1.ScheduleAnyway
		})
}

// preference is how well a node suits the pod's preferred node affinity.
func (p policies) preference(node *corev1.Node) int64 {
	if p.preferred == nil {
		return 0
	}
	return p.preferred.Score(node)
}

// score is from 0 to 1, and higher for a node that suits the node policy.
func (p policies) score(cards []hami.Card, used usage) float64 {
	var taken, whole load
	for _, card := range cards {
		taken, whole = taken.plus(used[card.ID]), whole.plus(capacity(card))
	}
	switch full := min(1, taken.fractionOf(whole)); p.nodePolicy {
	case binpack:
		return full
	case spread:
		return 1 - full
	default:
		return 0
	}
}

// compareCards is negative if the card policies prefer a to b.
func (p policies) compareCards(a, b hami.Card, used usage) int {
	fuller := cmp.Compare(used[a.ID].fractionOf(capacity(a)), used[b.ID].fractionOf(capacity(b)))
	for _, policy := range p.cardPolicies {
		switch {
		case policy == binpack && fuller != 0:
			return -fuller
		case policy == spread && fuller != 0:
			return fuller
		case policy == numa && a.NUMA != b.NUMA:
			return cmp.Compare(a.NUMA, b.NUMA)
		}
	}
	return 0
}
