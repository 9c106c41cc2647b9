package rebalancer

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/components/rebalancer/policy"
)

// round counts the evictions since the last trigger, which is what limits apply to.
type round struct {
	total               uint
	byNode, byNamespace map[string]uint
	// waiting are the owners to look at again.
	waiting sets.Set[types.UID]
}

func newRound() *round {
	return &round{byNode: map[string]uint{}, byNamespace: map[string]uint{}, waiting: sets.New[types.UID]()}
}

func (r *round) count(pod *corev1.Pod) {
	r.total++
	r.byNode[pod.Spec.NodeName]++
	r.byNamespace[pod.Namespace]++
}

// limitReached names the limit that another eviction would exceed.
func (r *round) limitReached(limits policy.Limits, pod *corev1.Pod) string {
	reached := func(limit *uint, count uint) bool { return limit != nil && count >= *limit }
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
