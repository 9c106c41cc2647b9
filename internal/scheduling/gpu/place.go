package gpu

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// Refusal says why a node cannot take a pod.
type Refusal struct {
	// Reason is the same for nodes that hit the same limits, so that an event can count them.
	Reason string
	// Lasting means that freeing the node's cards would not help.
	Lasting bool
}

func (r *Refusal) Error() string { return r.Reason }

// place chooses cards for a pod, beside what is used already.
func (r *Request) place(cards []hami.Card, used usage) (hami.Allocation, *Refusal) {
	if len(cards) == 0 {
		return nil, &Refusal{"node(s) have registered no shared GPU", true}
	}
	allocation, limits := r.placeEitherWay(cards, used)
	if allocation != nil {
		return allocation, nil
	}
	if alone, limits := r.placeEitherWay(cards, usage{}); alone == nil {
		return nil, &Refusal{"node(s) can never fit the GPU request, even when idle: " + limits, true}
	}
	return nil, &Refusal{"node(s) have no room on their GPUs: " + limits, false}
}

// placeEitherWay falls back on the reverse order of cards, because a greedy choice for
// one container can leave no room for the next.
func (r *Request) placeEitherWay(cards []hami.Card, used usage) (hami.Allocation, string) {
	allocation, limits := r.placeInOrder(cards, used, false)
	if allocation == nil {
		allocation, _ = r.placeInOrder(cards, used, true)
	}
	return allocation, limits
}

// placeInOrder returns an allocation, or else the limits that a container hit.
func (r *Request) placeInOrder(cards []hami.Card, others usage, reversed bool) (hami.Allocation, string) {
	allocation, used := make(hami.Allocation, len(r.needs)), maps.Clone(others)
	for i, n := range r.needs {
		if n.cards == 0 {
			continue
		}
		limits := sets.New[string]()
		fitting := slices.DeleteFunc(slices.Clone(cards), func(card hami.Card) bool {
			limit := r.limitHit(n, card, used[card.ID])
			if limit != "" {
				limits.Insert(limit)
			}
			return limit != ""
		})
		if n.cards > int64(len(cards)) {
			return nil, "too few cards (" + string(hami.ResourceCards) + ")"
		} else if n.cards > int64(len(fitting)) {
			return nil, strings.Join(sets.List(limits), " or ")
		}
		slices.SortStableFunc(fitting, func(a, b hami.Card) int {
			if reversed {
				a, b = b, a
			}
			return r.compareCards(a, b, used)
		})
		chosen := fitting[:n.cards]
		if r.oneNUMANode {
			if chosen = firstOnOneNUMANode(fitting, n.cards); chosen == nil {
				return nil, "too few cards on one NUMA node (" + hami.BindNUMA + ")"
			}
		}
		for _, card := range chosen {
			allocation[i] = append(allocation[i], hami.Share{CardID: card.ID, MemoryMiB: int32(n.memoryOn(card)), Cores: int32(n.cores)})
		}
		if !n.brief {
			used.take(allocation[i])
		}
	}
	return allocation, ""
}

// limitHit is empty if the card can take the container.
func (r *Request) limitHit(n need, card hami.Card, used load) string {
	free := capacity(card).minus(used)
	switch {
	case !card.Healthy:
		return "an unhealthy card"
	case card.Cordoned:
		return "a cordoned card (" + hami.NodeCordon + ")"
	case card.Mode == hami.ModeMIG:
		return "a card in MIG mode"
	case card.Mode == hami.ModeRemote:
		return "a card in remote mode"
	case !r.selects(card):
		return "a card that the pod's selectors exclude"
	case free.slots < 1:
		return "no free slot"
	case free.memoryMiB < n.memoryOn(card):
		return "too little memory (" + string(hami.ResourceMemory) + " counts MiB)"
	case used.slots > 0 && slices.Contains(r.cardPolicies, mutex):
		return "a card in use where the policy is mutex"
	// On a card that is registered with scaled cores, 100 are only a part.
	case n.cores == 100 && card.Cores == 100 && used.slots > 0:
		return "a card in use where all its cores are wanted"
	case free.cores < n.cores || free.cores == 0 && used.cores > 0:
		return "too few cores (" + string(hami.ResourceCores) + ")"
	default:
		return ""
	}
}

// firstOnOneNUMANode returns count cards from the NUMA node of the earliest card
// whose node has that many, or nil.
func firstOnOneNUMANode(cards []hami.Card, count int64) []hami.Card {
	byNode := map[int][]hami.Card{}
	for _, card := range cards {
		byNode[card.NUMA] = append(byNode[card.NUMA], card)
	}
	for _, card := range cards {
		if group := byNode[card.NUMA]; int64(len(group)) >= count {
			return group[:count]
		}
	}
	return nil
}
