package gpu

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	quotacore "k8s.io/kubernetes/pkg/quota/v1/evaluator/core"
	"k8s.io/utils/clock"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// quotaKeys are the keys of a ResourceQuota that are enforced here. Kubernetes accepts
// and ignores "limits." before an extended resource.
var quotaKeys = []struct {
	name corev1.ResourceName
	of   func(load) int64
}{
	{"limits." + hami.ResourceCards, func(l load) int64 { return l.slots }},
	{"limits." + hami.ResourceMemory, func(l load) int64 { return l.memoryMiB }},
	{"limits." + hami.ResourceCores, func(l load) int64 { return l.cores }},
}

var podEvaluator = quotacore.NewPodEvaluator(nil, clock.RealClock{})

// quota is a ResourceQuota that limits GPUs, and the claims that count against it.
type quota struct {
	object  *corev1.ResourceQuota
	charges map[types.UID]load
	used    load
}

// newQuota returns nil for a ResourceQuota that does not limit GPUs.
func newQuota(object *corev1.ResourceQuota) *quota {
	for _, key := range quotaKeys {
		if _, set := object.Spec.Hard[key.name]; set {
			// Upstream matches a pod to a quota's scopes only if the quota has a key that it knows.
			status := corev1.ResourceQuotaStatus{Hard: corev1.ResourceList{corev1.ResourcePods: {}}}
			return &quota{object: &corev1.ResourceQuota{ObjectMeta: identity(object.ObjectMeta), Spec: object.Spec, Status: status}, charges: map[types.UID]load{}}
		}
	}
	return nil
}

// covers treats a scope selector that cannot be read as matching.
func (q *quota) covers(pod *corev1.Pod) bool {
	matches, err := podEvaluator.Matches(q.object, pod)
	return matches || err != nil
}

func (q *quota) charge(held *claim) {
	if q.covers(held.pod) {
		amount := held.usage.total()
		q.charges[held.pod.UID], q.used = amount, q.used.plus(amount)
	}
}

func (q *quota) refund(pod types.UID) {
	q.used = q.used.minus(q.charges[pod])
	delete(q.charges, pod)
}

// check refuses a pod that would exceed the quota if it held wanted, in place of what it holds.
func (q *quota) check(pod *corev1.Pod, wanted load) *Refusal {
	others := q.used.minus(q.charges[pod.UID])
	for _, key := range quotaKeys {
		hard, set := q.object.Spec.Hard[key.name]
		if requested, used := key.of(wanted), key.of(others); set && requested > 0 && hard.CmpInt64(used+requested) < 0 && q.covers(pod) {
			// The refusal is lasting, because Kubernetes preempts no pod for want of quota.
			return &Refusal{fmt.Sprintf("node(s) would exceed the ResourceQuota %s: requested %s=%d, used %d, limited to %s",
				q.object.Name, key.name, requested, used, hard.String()), true}
		}
	}
	return nil
}

// quotasUnread refuses every pod until the ResourceQuotas have been listed.
var quotasUnread = &Refusal{"node(s) cannot be checked against ResourceQuotas, which have not been read yet", true}

// observeQuota records a ResourceQuota, and reports whether that may have made room.
func (l *ledger) observeQuota(object *corev1.ResourceQuota) (changed bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.quotas[object.Namespace][object.Name]
	if old != nil && equality.Semantic.DeepEqual(old.object.Spec, object.Spec) {
		return false
	}
	q := newQuota(object)
	if q == nil {
		delete(l.quotas[object.Namespace], object.Name)
		if len(l.quotas[object.Namespace]) == 0 {
			delete(l.quotas, object.Namespace)
		}
		return old != nil
	}
	for _, held := range l.claims {
		if held.pod.Namespace == object.Namespace {
			q.charge(held)
		}
	}
	if l.quotas[object.Namespace] == nil {
		l.quotas[object.Namespace] = map[string]*quota{}
	}
	l.quotas[object.Namespace][object.Name] = q
	return old != nil
}

func (l *ledger) markQuotasRead() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quotasRead = true
}

func (l *ledger) waiveQuotas() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.quotasWaived = true
}

// MayHaveQuota reports whether a namespace has a ResourceQuota that limits GPUs, or
// whether that is unknown.
func (l *ledger) MayHaveQuota(namespace string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return !l.quotasRead || len(l.quotas[namespace]) > 0
}

// The caller of each method below must hold mu.

func (l *ledger) checkQuotas(pod *corev1.Pod, wanted usage) *Refusal {
	if !l.quotasRead && !l.quotasWaived {
		return quotasUnread
	}
	quotas := l.quotas[pod.Namespace]
	for _, name := range slices.Sorted(maps.Keys(quotas)) {
		if refusal := quotas[name].check(pod, wanted.total()); refusal != nil {
			return refusal
		}
	}
	return nil
}

// placeWithinQuotas chooses cards that the pod's quotas allow. A percentage of a
// smaller card counts for less, so it tries again without the largest cards.
func (l *ledger) placeWithinQuotas(request *Request, cards []hami.Card, used usage) (hami.Allocation, *Refusal) {
	var exceeded *Refusal
	for {
		allocation, refusal := request.place(cards, used)
		if refusal != nil {
			return nil, cmp.Or(exceeded, refusal)
		}
		if exceeded = l.checkQuotas(request.pod, usageOf(allocation, request.needs)); exceeded == nil {
			return allocation, nil
		}
		largest := slices.MaxFunc(cards, func(a, b hami.Card) int { return cmp.Compare(a.MemoryMiB, b.MemoryMiB) })
		cards = slices.DeleteFunc(slices.Clone(cards), func(card hami.Card) bool { return card.MemoryMiB == largest.MemoryMiB })
	}
}
