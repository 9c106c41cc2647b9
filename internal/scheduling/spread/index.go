package spread

import (
	"hash/maphash"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	fwk "k8s.io/kube-scheduler/framework"
)

var seed = maphash.MakeSeed()

// label is the hash of a pod's namespace and one of its labels. A collision only makes
// upstream look at a node in vain.
type label uint64

func newLabel(namespace, key, value string) label {
	return label(maphash.Comparable(seed, [...]string{namespace, key, value}))
}

// query has, for each selector, the labels that a pod needs in order to match it.
type query [][]label

func newQuery(namespace string, selectors []labels.Selector) (q query) {
	for _, selector := range selectors {
		requirements, selectable := selector.Requirements()
		if !selectable {
			continue
		}
		var needed []label
		for _, requirement := range requirements {
			values := requirement.ValuesUnsorted()
			if len(values) == 1 && slices.Contains([]selection.Operator{selection.Equals, selection.DoubleEquals, selection.In}, requirement.Operator()) {
				needed = append(needed, newLabel(namespace, requirement.Key(), values[0]))
			}
		}
		q = append(q, needed)
	}
	return q
}

// Clone lets a query be kept in a CycleState. A query never changes.
func (q query) Clone() fwk.StateData { return q }

// mayMatch reports whether pods that have these sorted labels between them may match a selector.
func (q query) mayMatch(present []label) bool {
	return slices.ContainsFunc(q, func(needed []label) bool {
		return !slices.ContainsFunc(needed, func(l label) bool {
			_, found := slices.BinarySearch(present, l)
			return !found
		})
	})
}

// index holds the labels of each node's pods, by the node's generation. The scheduler gives a
// node a new generation, which no other node has, whenever the node or its pods change.
type index struct {
	byGeneration map[int64][]label
}

// search returns the nodes that may have a matching pod.
func (x *index) search(nodes []fwk.NodeInfo, q query) (found []fwk.NodeInfo) {
	if len(q) == 0 {
		return nil
	}
	x.dropOutdated(nodes)
	for _, node := range nodes {
		present, known := x.byGeneration[node.GetGeneration()]
		if !known {
			present = podLabels(node)
			x.byGeneration[node.GetGeneration()] = present
		}
		if q.mayMatch(present) {
			found = append(found, node)
		}
	}
	return found
}

// excludes reports whether a node is known to have no matching pod. It does not change the index.
func (x *index) excludes(node fwk.NodeInfo, q query) bool {
	present, known := x.byGeneration[node.GetGeneration()]
	return known && !q.mayMatch(present)
}

// dropOutdated forgets old generations once they outnumber the nodes.
func (x *index) dropOutdated(nodes []fwk.NodeInfo) {
	if x.byGeneration != nil && len(x.byGeneration) <= 2*len(nodes) {
		return
	}
	current := make(map[int64][]label, len(nodes))
	for _, node := range nodes {
		if present, known := x.byGeneration[node.GetGeneration()]; known {
			current[node.GetGeneration()] = present
		}
	}
	x.byGeneration = current
}

func podLabels(node fwk.NodeInfo) (present []label) {
	for _, info := range node.GetPods() {
		pod := info.GetPod()
		for key, value := range pod.Labels {
			present = append(present, newLabel(pod.Namespace, key, value))
		}
	}
	slices.Sort(present)
	return slices.Clone(slices.Compact(present))
}
