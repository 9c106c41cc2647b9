// Package policy says which reasons to move a pod count, and how many pods may
// move. It reads the part of a DeschedulerPolicy that the rebalancer can honour.
package policy

import "slices"

// Rule is one reason to move a pod. Messages use its value after "does not satisfy its".
type Rule string

// The rules that a pod's node can break.
const (
	RequiredNodeAffinity Rule = "required node affinity"
	Taints               Rule = "tolerations"
	PodAntiAffinity      Rule = "pod anti-affinity"
	RequiredSpread       Rule = "required topology spread"
)

// The rules that another node can suit better.
const (
	PreferredNodeAffinity Rule = "preferred node affinity"
	PreferredSpread       Rule = "preferred topology spread"
)

// Namespaces selects namespaces by Include or by Exclude. If both are empty, it selects all.
type Namespaces struct {
	Include []string `json:"include"`
	Exclude []string `json:"exclude"`
}

func (n Namespaces) has(namespace string) bool {
	return (len(n.Include) == 0 || slices.Contains(n.Include, namespace)) && !slices.Contains(n.Exclude, namespace)
}

// Limits cap the evictions of one round. Nil means no limit.
type Limits struct {
	PerNode      *uint `json:"maxNoOfPodsToEvictPerNode"`
	PerNamespace *uint `json:"maxNoOfPodsToEvictPerNamespace"`
	Total        *uint `json:"maxNoOfPodsToEvictTotal"`
}

// scope is the pods that one profile may move for the sake of a rule.
type scope struct {
	Namespaces
	protections
}

// Policy is a set of rules, each for some pods.
type Policy struct {
	Limits
	scopes map[Rule][]scope
}

// Default has every rule for every namespace, and no limits.
func Default() Policy {
	all := []scope{{}}
	return Policy{scopes: map[Rule][]scope{
		RequiredNodeAffinity: all, Taints: all, PodAntiAffinity: all, RequiredSpread: all, PreferredNodeAffinity: all, PreferredSpread: all,
	}}
}

// Applies reports whether a rule counts in a namespace.
func (p Policy) Applies(rule Rule, namespace string) bool {
	return slices.ContainsFunc(p.scopes[rule], func(s scope) bool { return s.has(namespace) })
}

// Covers reports whether any rule counts in a namespace.
func (p Policy) Covers(namespace string) bool {
	for rule := range p.scopes {
		if p.Applies(rule, namespace) {
			return true
		}
	}
	return false
}
