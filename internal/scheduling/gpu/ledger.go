package gpu

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// claim is what one pod holds on one node.
type claim struct {
	pod        *corev1.Pod
	node       string
	allocation hami.Allocation
	usage      usage
	// malformed means that the pod's allocation is unknown, as when another scheduler placed it.
	malformed bool
	// sent is set once the pod's Binding has succeeded, and seen once the watch has
	// shown the bound pod.
	sent, seen bool
}

// account is one node's cards, and the claims on them.
type account struct {
	// node has the annotations that cards and malformed come from.
	node      *corev1.Node
	cards     []hami.Card
	malformed error
	claims    map[types.UID]*claim
}

// ledger tracks which pods hold which cards. Reserve checks and takes capacity
// under one mutex, so neither a card nor a quota can be over-committed.
type ledger struct {
	mu       sync.RWMutex
	accounts map[string]*account
	claims   map[types.UID]*claim
	// quotas are by namespace and name. They are complete once quotasRead is set.
	quotas     map[string]map[string]*quota
	quotasRead bool
	// quotasWaived lets pods be placed before then, because the quotas may not be listed.
	quotasWaived bool
}

func newLedger() *ledger {
	return &ledger{accounts: map[string]*account{}, claims: map[types.UID]*claim{}, quotas: map[string]map[string]*quota{}}
}

// Check returns the reason that a node cannot take a request, or nil. It ignores
// the claims of the pod itself and of the pods in without, and leaves room for the
// requests in ahead.
func (l *ledger) Check(request *Request, node string, without sets.Set[types.UID], ahead ...*Request) *Refusal {
	l.mu.RLock()
	defer l.mu.RUnlock()
	cards, used, refusal := l.state(node, request.pod.UID, without)
	if refusal != nil {
		return refusal
	}
	for _, other := range ahead {
		allocation, refusal := other.place(cards, used)
		switch {
		case l.claims[other.pod.UID] != nil: // it is counted already
		case refusal == nil:
			used.add(usageOf(allocation, other.needs))
		case !refusal.Lasting:
			return &Refusal{"node(s) have no room on their GPUs: capacity is being freed for a preempting pod", false}
		}
	}
	_, refusal = l.placeWithinQuotas(request, cards, used)
	return refusal
}

// Scores rates nodes from 0 to highest. It uses the whole range, so that the
// pod's policy counts for as much with a small share as with a large one. Only the
// nodes that best suit the pod's preferred node affinity are rated, so that the policy
// chooses among those, and never draws the pod away from them.
func (l *ledger) Scores(request *Request, nodes []string, highest int64) map[string]int64 {
	l.mu.RLock()
	defer l.mu.RUnlock()
	raw, best := map[string]float64{}, int64(0)
	for _, node := range nodes {
		a := l.accounts[node]
		if a == nil {
			continue
		}
		preference := request.preference(a.node)
		if preference > best {
			best = preference
			clear(raw)
		}
		if preference == best {
			cards, used, _ := l.state(node, request.pod.UID, nil)
			raw[node] = request.score(cards, used)
		}
	}
	least, most := 1.0, 0.0
	for _, score := range raw {
		least, most = min(least, score), max(most, score)
	}
	scores := make(map[string]int64, len(raw))
	for node, score := range raw {
		if most > least {
			scores[node] = int64(math.Round(float64(highest) * (score - least) / (most - least)))
		}
	}
	return scores
}

// Reserve takes cards for a pod, or returns a *Refusal.
func (l *ledger) Reserve(request *Request, node string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.claims[request.pod.UID]; held != nil {
		return fmt.Errorf("the pod already has GPUs on %s", held.node)
	}
	cards, used, refusal := l.state(node, request.pod.UID, nil)
	if refusal != nil {
		return refusal
	}
	allocation, refusal := l.placeWithinQuotas(request, cards, used)
	if refusal != nil {
		return refusal
	}
	l.put(&claim{pod: request.pod, node: node, allocation: allocation, usage: usageOf(allocation, request.needs)})
	return nil
}

// reconfirm returns a pod's reservation if it is still valid. While the pod waited
// for the node's lock, a card may have failed or been cordoned, a quota may have been
// lowered, or the watch may have shown another scheduler's last Binding.
func (l *ledger) reconfirm(pod types.UID) (hami.Allocation, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	held := l.claims[pod]
	if held == nil || held.seen {
		return nil, errors.New("the pod has no GPUs reserved, or is bound already")
	}
	cards, used, refusal := l.state(held.node, "", nil)
	if refusal != nil {
		return nil, refusal
	}
	for id := range held.usage {
		if !slices.ContainsFunc(cards, func(card hami.Card) bool {
			return card.ID == id && card.Healthy && !card.Cordoned && used[id].within(capacity(card))
		}) {
			return nil, fmt.Errorf("GPU %s no longer has the room that was reserved", id)
		}
	}
	if refusal := l.checkQuotas(held.pod, held.usage); refusal != nil {
		return nil, refusal
	}
	return held.allocation, nil
}

// allocationOf returns a bound pod's allocation, and whether it has a valid one.
func allocationOf(pod *corev1.Pod) (_ hami.Allocation, known bool) {
	text := pod.Annotations[hami.Allocated]
	allocation, err := hami.ParseAllocation(text)
	return allocation, err == nil && text != ""
}

// observePod records a bound pod, and reports whether that may have made room.
func (l *ledger) observePod(pod *corev1.Pod) (freed bool) {
	if !Wanted(pod) {
		return false
	}
	allocation, known := allocationOf(pod)
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.remove(pod.UID)
	l.put(&claim{
		pod: pod, node: pod.Spec.NodeName, seen: true,
		allocation: allocation, usage: usageOf(allocation, needsOf(pod)), malformed: !known,
	})
	return old != nil && (old.malformed || old.node != pod.Spec.NodeName || old.allocation.String() != allocation.String())
}

// observeNode records a node, and reports whether its cards or its cordon changed.
func (l *ledger) observeNode(node *corev1.Node) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := l.account(node.Name)
	defer l.tidy(node.Name)
	before, now := a.node.Annotations, node.Annotations
	a.node = node
	if before[hami.NodeCards] == now[hami.NodeCards] && before[hami.NodeCordon] == now[hami.NodeCordon] {
		return false
	}
	a.cards, a.malformed = hami.ParseCards(now[hami.NodeCards])
	cordoned := hami.List(now[hami.NodeCordon])
	for i, card := range a.cards {
		a.cards[i].Cordoned = slices.Contains(cordoned, card.ID)
	}
	return true
}

// forget frees a pod's claim, and reports whether it did. A claim that the watch
// has shown is freed only if ended is set.
func (l *ledger) forget(pod types.UID, ended bool) (freed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.claims[pod]
	return held != nil && (ended || !held.seen) && l.remove(pod) != nil
}

func (l *ledger) markSent(pod types.UID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if held := l.claims[pod]; held != nil {
		held.sent = true
	}
}

// unseen lists the pods that were bound and that the watch has not shown.
func (l *ledger) unseen() map[types.UID]claim {
	l.mu.RLock()
	defer l.mu.RUnlock()
	unseen := map[types.UID]claim{}
	for pod, held := range l.claims {
		if held.sent && !held.seen {
			unseen[pod] = *held
		}
	}
	return unseen
}

// The caller of each method below must hold mu.

func (l *ledger) state(node string, self types.UID, without sets.Set[types.UID]) ([]hami.Card, usage, *Refusal) {
	a, used := l.accounts[node], usage{}
	if a == nil {
		return nil, used, nil
	}
	if a.malformed != nil {
		return nil, used, &Refusal{fmt.Sprintf("node %s has a malformed %s: %v", node, hami.NodeCards, a.malformed), true}
	}
	for pod, held := range a.claims {
		if held.malformed {
			return nil, used, &Refusal{fmt.Sprintf("node %s runs pod %s, whose %s is malformed or missing", node, cache.MetaObjectToName(held.pod), hami.Allocated), true}
		}
		if pod != self && !without.Has(pod) {
			used.add(held.usage)
		}
	}
	return a.cards, used, nil
}

func (l *ledger) account(node string) *account {
	if l.accounts[node] == nil {
		l.accounts[node] = &account{node: &corev1.Node{}, claims: map[types.UID]*claim{}}
	}
	return l.accounts[node]
}

func (l *ledger) tidy(node string) {
	if a := l.accounts[node]; a.node.Annotations[hami.NodeCards] == "" && len(a.claims) == 0 {
		delete(l.accounts, node)
	}
}

func (l *ledger) put(held *claim) {
	l.claims[held.pod.UID], l.account(held.node).claims[held.pod.UID] = held, held
	for _, q := range l.quotas[held.pod.Namespace] {
		q.charge(held)
	}
}

func (l *ledger) remove(pod types.UID) *claim {
	held := l.claims[pod]
	if held != nil {
		delete(l.claims, pod)
		delete(l.accounts[held.node].claims, pod)
		l.tidy(held.node)
		for _, q := range l.quotas[held.pod.Namespace] {
			q.refund(pod)
		}
	}
	return held
}
