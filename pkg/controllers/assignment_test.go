package controllers

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Leaders with random configurations follow each other, and any of them may die
// before its drain is done. Groups stop as late as they can.
func TestNoControllerIsEverAssignedTwice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	controllers := []string{"a", "b", "c", "d"}
	lease := &coordinationv1.Lease{}
	var mayRun []share
	admit := func(published assignment) {
		published.writeTo(lease)
		for _, group := range readAssignment(lease).Groups {
			if !slices.ContainsFunc(mayRun, group.equal) {
				mayRun = append(mayRun, group)
			}
		}
	}
	for term := range 5000 {
		parts := []sets.Set[string]{{}, {}, {}}
		for _, controller := range controllers {
			parts[random.IntN(len(parts))].Insert(controller)
		}
		wanted := map[string]share{}
		for i, part := range parts[1:] {
			if part.Len() > 0 {
				wanted[fmt.Sprint(i)] = newShare("", fmt.Sprint(i), part)
			}
		}

		current := readAssignment(lease).toward(wanted)
		admit(current)
		if random.IntN(2) == 0 {
			mayRun = slices.DeleteFunc(mayRun, func(group share) bool { return slices.ContainsFunc(current.Draining, group.equal) })
			current = assignment{}.toward(wanted)
			if admit(current); len(mayRun) != len(wanted) {
				t.Fatalf("term %d: after the drain %v run, want %v", term, mayRun, wanted)
			}
		}
		running := current.withoutDraining(sets.List(parts[0]))
		for _, group := range mayRun {
			running = append(running, group.Controllers...)
		}
		if sets.New(running...).Len() != len(running) {
			t.Fatalf("term %d: %v run at once, under %+v", term, running, current)
		}
	}
}

func TestGroupThatRanBesideStockIsDrained(t *testing.T) {
	own := newShare("", "own", sets.New("a", "b"))
	earlier, rival, apart := newShare("", "own", sets.New("d")), newShare("", "rival", sets.New("b")), newShare("", "apart", sets.New("c"))
	found := assignment{Groups: []share{rival, apart}, Draining: []share{earlier}}.with(own)
	if !slices.EqualFunc(found.Groups, []share{apart, own}, share.equal) || !slices.EqualFunc(found.Draining, []share{rival}, share.equal) {
		t.Errorf("the group left the assignment as %+v", found)
	}
	if free := found.toward(nil).withoutDraining([]string{"a", "d"}); !slices.Equal(free, []string{"d"}) {
		t.Errorf("a master without groups may run %v at once", free)
	}
}
