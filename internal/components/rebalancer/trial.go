package rebalancer

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// trial is a scheduling cycle for the pod that would replace a lifted one.
type trial struct {
	profile framework.Framework
	pod     *corev1.Pod
	state   fwk.CycleState
	nodes   []fwk.NodeInfo
	current fwk.NodeInfo
	allowed *fwk.PreFilterResult
}

// newTrial returns nil if the pod uses another scheduler, or PreFilter rejects it.
func (m *model) newTrial(ctx context.Context, lifted *corev1.Pod) (*trial, error) {
	t := &trial{profile: m.profiles[lifted.Spec.SchedulerName], pod: onNode(lifted, ""), state: framework.NewCycleState()}
	if t.profile == nil {
		return nil, nil
	}
	t.pod.Status = corev1.PodStatus{ResourceClaimStatuses: lifted.Status.ResourceClaimStatuses}
	var err error
	if t.current, err = m.snapshot.Get(lifted.Spec.NodeName); err != nil {
		return nil, err
	}
	if t.nodes, err = m.snapshot.List(); err != nil {
		return nil, err
	}
	var status *fwk.Status
	if t.allowed, status, _ = t.profile.RunPreFilterPlugins(ctx, t.state, t.pod); status.IsRejected() {
		return nil, nil
	}
	return t, status.AsError()
}

// filter is nil if the pod fits a node.
func (t *trial) filter(ctx context.Context, node fwk.NodeInfo) *fwk.Status {
	status := t.profile.RunFilterPlugins(ctx, t.state, t.pod, node)
	if status.IsSuccess() && !t.allowed.AllNodes() && !t.allowed.NodeNames.Has(node.Node().Name) {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "the pod is tied to other nodes")
	}
	return status
}

// filterCurrent runs one Filter plugin on the pod's current node. It skips the
// other plugins, because the framework stops at the first rejection.
func (t *trial) filterCurrent(ctx context.Context, plugin string) *fwk.Status {
	skipped, others := t.state.GetSkipFilterPlugins(), sets.New[string]()
	defer t.state.SetSkipFilterPlugins(skipped)
	for _, enabled := range t.profile.ListPlugins().Filter.Enabled {
		others.Insert(enabled.Name)
	}
	t.state.SetSkipFilterPlugins(others.Delete(plugin).Union(skipped))
	return t.profile.RunFilterPlugins(ctx, t.state, t.pod, t.current)
}

// score rates nodes, in their order.
func (t *trial) score(ctx context.Context, nodes []fwk.NodeInfo) ([]fwk.NodePluginScores, error) {
	if status := t.profile.RunPreScorePlugins(ctx, t.state, t.pod, nodes); !status.IsSuccess() {
		return nil, status.AsError()
	}
	scores, status := t.profile.RunScorePlugins(ctx, t.state, t.pod, nodes)
	return scores, status.AsError()
}

func scoreBy(plugin string, node fwk.NodePluginScores) int64 {
	for _, score := range node.Scores {
		if score.Name == plugin {
			return score.Score
		}
	}
	return 0
}
