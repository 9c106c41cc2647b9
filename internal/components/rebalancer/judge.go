package rebalancer

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/interpodaffinity"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/master/master/internal/components/rebalancer/policy"
)

// check is a rule, and the scheduler plugin that enforces it.
type check struct {
	rule   policy.Rule
	plugin string
}

var (
	requirements = []check{
		{policy.RequiredNodeAffinity, names.NodeAffinity},
		{policy.Taints, names.TaintToleration},
		{policy.PodAntiAffinity, names.InterPodAffinity},
		{policy.RequiredSpread, names.PodTopologySpread},
	}
	prefersNode   = check{policy.PreferredNodeAffinity, names.NodeAffinity}
	prefersSpread = check{policy.PreferredSpread, names.PodTopologySpread}
)

// verdict is what the scheduler would do with a pod's replacement. The zero value
// means that the pod has no reason to move.
type verdict struct {
	// target is the node that the replacement would go to, if that is worth an eviction.
	target string
	// rule is what the target would satisfy better.
	rule policy.Rule
	// obstacle is why a pod that should move stays.
	obstacle outcome
	// detail explains the target or the obstacle.
	detail string
}

// judge uses the model to decide whether pods should move.
type judge struct {
	*model
	policy policy.Policy
	margin int64
}

// consider returns the verdict on a pod that lift has removed from the model.
func (j judge) consider(ctx context.Context, pod *corev1.Pod) (verdict, error) {
	t, err := j.newTrial(ctx, pod)
	if t == nil || err != nil {
		return verdict{}, err
	}
	broken, favourite := j.brokenRule(ctx, t), j.favouriteNode(t)
	var preferences []check
	if favourite != nil {
		preferences = append(preferences, prefersNode)
	}
	if j.policy.Applies(prefersSpread.rule, pod.Namespace) && slices.ContainsFunc(pod.Spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.WhenUnsatisfiable == corev1.ScheduleAnyway
	}) {
		preferences = append(preferences, prefersSpread)
	}
	if broken == "" && len(preferences) == 0 {
		return verdict{}, nil
	}

	var candidates []fwk.NodeInfo
	for _, node := range t.nodes {
		if node == t.current {
			continue
		}
		if status := t.filter(ctx, node); status.IsError() {
			return verdict{}, status.AsError()
		} else if status.IsSuccess() {
			candidates = append(candidates, node)
		}
	}
	if broken != "" {
		return leaveBrokenNode(ctx, t, broken, candidates)
	}
	v, err := j.improve(ctx, t, preferences, candidates)
	if v != (verdict{}) || err != nil || favourite == nil {
		return v, err
	}
	name := favourite.Node().Name
	if status := t.filter(ctx, favourite); !status.IsSuccess() {
		return verdict{obstacle: noRoom, detail: fmt.Sprintf("it prefers %s, which cannot take it: %s", name, status.Message())}, nil
	}
	return verdict{obstacle: belowMargin, detail: fmt.Sprintf("it prefers %s, but the scheduler would not choose that node", name)}, nil
}

// brokenRule is a required rule that the pod's own node fails, if there is one.
func (j judge) brokenRule(ctx context.Context, t *trial) policy.Rule {
	if t.filter(ctx, t.current).IsSuccess() {
		return ""
	}
	for _, c := range requirements {
		if !j.policy.Applies(c.rule, t.pod.Namespace) {
			continue
		}
		// InterPodAffinity checks both affinity and anti-affinity, but only anti-affinity
		// has a descheduler strategy.
		if status := t.filterCurrent(ctx, c.plugin); status.IsRejected() && status.Message() != interpodaffinity.ErrReasonAffinityRulesNotMatch {
			return c.rule
		}
	}
	return ""
}

// favouriteNode returns the node that the pod's preferred affinity rates highest,
// or nil if the pod's current node is as good.
func (j judge) favouriteNode(t *trial) fwk.NodeInfo {
	affinity := t.pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || !j.policy.Applies(prefersNode.rule, t.pod.Namespace) {
		return nil
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return nil // the scheduler could not score its replacement either
	}
	favourite := slices.MaxFunc(t.nodes, func(a, b fwk.NodeInfo) int {
		return cmp.Or(cmp.Compare(terms.Score(a.Node()), terms.Score(b.Node())), cmp.Compare(b.Node().Name, a.Node().Name))
	})
	if terms.Score(favourite.Node()) == terms.Score(t.current.Node()) {
		return nil
	}
	return favourite
}

// leaveBrokenNode picks a target for a pod whose node breaks a required rule. No margin
// applies, because the replacement cannot return to that node.
func leaveBrokenNode(ctx context.Context, t *trial, broken policy.Rule, candidates []fwk.NodeInfo) (verdict, error) {
	if len(candidates) == 0 {
		return verdict{obstacle: noRoom, detail: fmt.Sprintf("its node does not satisfy its %s, but no other node fits", broken)}, nil
	}
	scores, err := t.score(ctx, candidates)
	if err != nil {
		return verdict{}, err
	}
	return verdict{target: winners(scores)[0].Name, rule: broken, detail: fmt.Sprintf("its node no longer satisfies its %s", broken)}, nil
}

// improve looks for a node that beats the pod's current node by the margin, and
// better satisfies one of the pod's preferences. A node that is only emptier does
// not justify an eviction.
func (j judge) improve(ctx context.Context, t *trial, preferences []check, candidates []fwk.NodeInfo) (verdict, error) {
	if len(candidates) == 0 {
		return verdict{}, nil
	}
	scores, err := t.score(ctx, append(candidates, t.current))
	if err != nil {
		return verdict{}, err
	}
	own, best := scores[len(candidates)], winners(scores[:len(candidates)])
	for _, preference := range preferences {
		// The scheduler may take any of the winners.
		if slices.ContainsFunc(best, func(node fwk.NodePluginScores) bool {
			return scoreBy(preference.plugin, node) <= scoreBy(preference.plugin, own)
		}) {
			continue
		}
		detail := fmt.Sprintf("%s suits its %s better, and scores %d against %d", best[0].Name, preference.rule, best[0].TotalScore, own.TotalScore)
		if best[0].TotalScore-own.TotalScore < j.margin {
			return verdict{obstacle: belowMargin, detail: fmt.Sprintf("%s, a gain that is short of the margin of %d", detail, j.margin)}, nil
		}
		return verdict{target: best[0].Name, rule: preference.rule, detail: detail}, nil
	}
	return verdict{}, nil
}

// winners are the nodes with the highest score, by name.
func winners(scores []fwk.NodePluginScores) []fwk.NodePluginScores {
	ranked := slices.SortedFunc(slices.Values(scores), func(a, b fwk.NodePluginScores) int {
		return cmp.Or(cmp.Compare(b.TotalScore, a.TotalScore), cmp.Compare(a.Name, b.Name))
	})
	highest := ranked[0].TotalScore
	return slices.DeleteFunc(ranked, func(node fwk.NodePluginScores) bool { return node.TotalScore < highest })
}
