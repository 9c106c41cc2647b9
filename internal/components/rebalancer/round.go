package rebalancer

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/components/rebalancer/policy"
)

// round counts the evictions since the last trigger, which is what limits apply to.
type round struct {
	total               int
	byNode, byNamespace map[string]int
	// waiting are the owners to look at again.
	waiting sets.Set[types.UID]
	// crowdedOut are the owners of pods for which a better node was too full.
	crowdedOut sets.Set[types.UID]
}

func newRound() *round {
	return &round{byNode: map[string]int{}, byNamespace: map[string]int{}, waiting: sets.New[types.UID](), crowdedOut: sets.New[types.UID]()}
}

// count adds an eviction, or with a change of -1 takes it back.
func (r *round) count(pod *corev1.Pod, change int) {
	r.total += change
	r.byNode[pod.Spec.NodeName] += change
	r.byNamespace[pod.Namespace] += change
}

// limitReached names the limit that another eviction would exceed.
func (r *round) limitReached(limits policy.Limits, pod *corev1.Pod) string {
	reached := func(limit *uint, count int) bool { return limit != nil && uint(count) >= *limit }
	switch {
	case reached(limits.Total, r.total):
		return "maxNoOfPodsToEvictTotal"
	case reached(limits.PerNode, r.byNode[pod.Spec.NodeName]):
		return "maxNoOfPodsToEvictPerNode"
	case reached(limits.PerNamespace, r.byNamespace[pod.Namespace]):
		return "maxNoOfPodsToEvictPerNamespace"
	default:
		return ""
	}
}
