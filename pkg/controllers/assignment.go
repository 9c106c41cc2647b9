package controllers

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// assignmentKey is the annotation of the main Lease that holds the assignment.
const assignmentKey = "master/controller-groups"

// share is a set of controllers and the Lease under which they run.
type share struct {
	Namespace string `json:"namespace"`
	Lease     string `json:"lease"`
	// Controllers are sorted.
	Controllers []string `json:"controllers"`
}

func newShare(namespace, lease string, controllers sets.Set[string]) share {
	return share{namespace, lease, sets.List(controllers)}
}

func (s share) lease() cache.ObjectName { return cache.NewObjectName(s.Namespace, s.Lease) }

func (s share) String() string { return s.lease().String() + ":" + strings.Join(s.Controllers, ",") }

func (s share) equal(other share) bool {
	return s.lease() == other.lease() && slices.Equal(s.Controllers, other.Controllers)
}

func (s share) overlaps(other share) bool {
	return s.lease() == other.lease() || sets.New(s.Controllers...).HasAny(other.Controllers...)
}

// assignment is how processes with different configurations agree on who runs a
// controller. The main Lease's holder writes the assignment, and a group follows it
// regardless of the group's own configuration. A stock controller manager writes none,
// so a group that runs beside one adds itself, for the next master to find.
//
// A controller moves in three steps. First, its share goes from Groups to Draining,
// which makes the group stop. Next, the leader briefly acquires the share's Lease, which
// proves that the group has stopped. Only then does the controller run elsewhere. A
// group reads the assignment after acquiring its Lease, so no later term can act on the
// old assignment.
type assignment struct {
	Groups   []share `json:"groups,omitempty"`
	Draining []share `json:"draining,omitempty"`
}

// readAssignment treats a damaged annotation as an empty assignment, under which every
// group stops.
func readAssignment(main *coordinationv1.Lease) assignment {
	var a assignment
	if json.Unmarshal([]byte(main.Annotations[assignmentKey]), &a) != nil {
		return assignment{}
	}
	return a
}

// writeTo stores the assignment in the Lease, and reports whether that changed the Lease.
func (a assignment) writeTo(main *coordinationv1.Lease) (changed bool) {
	before := main.Annotations[assignmentKey]
	delete(main.Annotations, assignmentKey)
	if len(a.Groups)+len(a.Draining) > 0 {
		text, _ := json.Marshal(a) // it holds only strings
		metav1.SetMetaDataAnnotation(&main.ObjectMeta, assignmentKey, string(text))
	}
	return main.Annotations[assignmentKey] != before
}

// toward returns the next assignment on the way to wanted. A wanted group is left out
// while it overlaps a draining share.
func (a assignment) toward(wanted map[string]share) assignment {
	goal := slices.SortedFunc(maps.Values(wanted), func(a, b share) int { return cmp.Compare(a.String(), b.String()) })
	var next assignment
	for _, old := range slices.Concat(a.Groups, a.Draining) {
		if !slices.ContainsFunc(goal, old.equal) {
			next.Draining = append(next.Draining, old)
		}
	}
	for _, group := range goal {
		if !slices.ContainsFunc(next.Draining, group.overlaps) {
			next.Groups = append(next.Groups, group)
		}
	}
	return next
}

// with returns the assignment in which group runs. The caller must hold the group's Lease,
// which proves that every earlier share of that Lease has stopped.
func (a assignment) with(group share) assignment {
	sameLease := func(old share) bool { return old.lease() == group.lease() }
	next := assignment{Draining: slices.DeleteFunc(slices.Clone(a.Draining), sameLease)}
	for _, old := range a.Groups {
		if !old.overlaps(group) {
			next.Groups = append(next.Groups, old)
		} else if !sameLease(old) {
			next.Draining = append(next.Draining, old)
		}
	}
	next.Groups = append(next.Groups, group)
	return next
}

// withoutDraining returns controllers without those that a draining group may still be running.
func (a assignment) withoutDraining(controllers []string) []string {
	free := sets.New(controllers...)
	for _, old := range a.Draining {
		free.Delete(old.Controllers...)
	}
	return sets.List(free)
}
