package spread

import (
	"hash/maphash"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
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

// index holds a summary of each node's pods, by the node's generation. The scheduler gives a
// node a new generation, which no other node has, whenever the node or its pods change.
type index struct {
	byGeneration map[int64]summary
}

// add summarizes the nodes that have changed.
func (x *index) add(nodes []fwk.NodeInfo) {
	for _, node := range nodes {
		if _, known := x.byGeneration[node.GetGeneration()]; !known {
			x.byGeneration[node.GetGeneration()] = summarize(node.GetPods())
		}
	}
}

// search returns the nodes that may have a matching pod, with stand-ins for their pods.
func (x *index) search(nodes []fwk.NodeInfo, q query) (found []fwk.NodeInfo) {
	for _, node := range nodes {
		if pods := x.standIns(node, q); len(pods) > 0 {
			found = append(found, withPods{node, pods})
		}
	}
	return found
}

// standIns returns pods that give the same counts as the node's own. It does not change the index.
func (x *index) standIns(node fwk.NodeInfo, q query) []fwk.PodInfo {
	switch s, known := x.byGeneration[node.GetGeneration()]; {
	case len(q) == 0:
		return nil
	case !known:
		return node.GetPods()
	case q.mayMatch(s.labels):
		return s.standIns
	}
	return nil
}

// dropOutdated forgets old generations once they outnumber the nodes.
func (x *index) dropOutdated(nodes []fwk.NodeInfo) {
	if x.byGeneration != nil && len(x.byGeneration) <= 2*len(nodes) {
		return
	}
	current := make(map[int64]summary, len(nodes))
	for _, node := range nodes {
		if s, known := x.byGeneration[node.GetGeneration()]; known {
			current[node.GetGeneration()] = s
		}
	}
	x.byGeneration = current
}

// summary describes the pods of one node.
type summary struct {
	// labels are sorted.
	labels []label
	// standIns has, in the place of each pod, the first one that no selector can tell from it.
	// Testing a pod is quick once it is in the processor's cache.
	standIns []fwk.PodInfo
}

func summarize(pods []fwk.PodInfo) summary {
	s, firsts := summary{standIns: make([]fwk.PodInfo, len(pods))}, map[label]fwk.PodInfo{}
	for i, info := range pods {
		pod, sum := info.GetPod(), label(0)
		for key, value := range pod.Labels {
			l := newLabel(pod.Namespace, key, value)
			s.labels, sum = append(s.labels, l), sum+l
		}
		if first, found := firsts[sum]; !found || !countAlike(first.GetPod(), pod) {
			firsts[sum] = info
		}
		s.standIns[i] = firsts[sum]
	}
	slices.Sort(s.labels)
	s.labels = slices.Clone(slices.Compact(s.labels))
	return s
}

// countAlike compares all that upstream reads of the pods that it counts.
func countAlike(a, b *corev1.Pod) bool {
	return a.Namespace == b.Namespace && (a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) && maps.Equal(a.Labels, b.Labels)
}

type withPods struct {
	fwk.NodeInfo
	pods []fwk.PodInfo
}

func (n withPods) GetPods() []fwk.PodInfo { return n.pods }
