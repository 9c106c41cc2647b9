// Package spread makes the scoring of upstream's PodTopologySpread plugin cheap in a large cluster.
//
// For each pod that it scores, upstream's plugin tests every pod in the cluster against the
// pod's selectors. A node with no matching pod adds nothing to the counts, so this plugin
// runs upstream's with the pods of such nodes left out, and with one pod standing in for all
// those of a node that have the same labels. The scores are the same.
package spread

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	configv1 "k8s.io/kube-scheduler/config/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/podtopologyspread"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// Name is the plugin's name in the registry, where upstream's cannot be replaced.
const Name = "IndexedPodTopologySpread"

// upstreamPlugin is the part of upstream's plugin that this one stands in for. Its Name is
// among that, so weights, metrics and logs still say PodTopologySpread.
type upstreamPlugin interface {
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.SignPlugin
}

// plugin relies on the scheduler scoring one pod at a time.
type plugin struct {
	upstreamPlugin
	snapshot        fwk.SharedLister
	defaultSelector func(*corev1.Pod) labels.Selector
	// defaultConstraints are read only for their topology keys.
	defaultConstraints []corev1.TopologySpreadConstraint
	index              index
	// shown are the nodes that upstream's PreScore sees.
	shown []fwk.NodeInfo
}

// New is the plugin's factory. It takes the arguments of PodTopologySpread.
func New(ctx context.Context, given runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
	versioned, args := &configv1.PodTopologySpreadArgs{}, &config.PodTopologySpreadArgs{}
	if err := frameworkruntime.DecodeInto(given, versioned); err != nil {
		return nil, err
	}
	scheme.Scheme.Default(versioned)
	if err := scheme.Scheme.Convert(versioned, args, nil); err != nil {
		return nil, err
	}
	p := &plugin{snapshot: handle.SnapshotSharedLister(), defaultSelector: func(*corev1.Pod) labels.Selector { return labels.Nothing() }}
	if p.defaultConstraints = args.DefaultConstraints; args.DefaultingType == config.SystemDefaulting {
		p.defaultConstraints = []corev1.TopologySpreadConstraint{{TopologyKey: corev1.LabelHostname}, {TopologyKey: corev1.LabelTopologyZone}}
	}
	// Asking for a lister starts its informer, which upstream does only if it has default constraints.
	if args.DefaultingType == config.SystemDefaulting || len(args.DefaultConstraints) > 0 {
		core, apps := handle.SharedInformerFactory().Core().V1(), handle.SharedInformerFactory().Apps().V1()
		services, controllers := core.Services().Lister(), core.ReplicationControllers().Lister()
		replicaSets, statefulSets := apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
		p.defaultSelector = func(pod *corev1.Pod) labels.Selector {
			return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
		}
	}
	view := narrowedHandle{handle, narrowedSnapshot{p.snapshot, narrowedNodes{p.snapshot.NodeInfos(), &p.shown}}}
	built, err := podtopologyspread.New(ctx, args, view, feature.NewSchedulerFeaturesFromGates(utilfeature.DefaultFeatureGate))
	if err != nil {
		return nil, err
	}
	p.upstreamPlugin = built.(upstreamPlugin) //nolint:forcetypeassert // upstream asserts these interfaces too
	return p, nil
}

// PreScore shows upstream only the nodes that may have a matching pod.
func (p *plugin) PreScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, feasible []fwk.NodeInfo) *fwk.Status {
	all, err := p.snapshot.NodeInfos().List()
	if err != nil {
		return fwk.AsStatus(err)
	}
	defer func() { p.shown = nil }()
	// While it tries out a group of pods, the scheduler changes nodes and keeps their generations.
	if p.shown = all; pod.Spec.SchedulingGroup == nil && len(all) > 0 {
		wanted := newQuery(pod.Namespace, p.selectors(pod))
		state.Write(Name, wanted)
		// Upstream skips scoring if it sees no node at all.
		if p.shown = p.nodesToCount(pod, wanted, all, feasible); len(p.shown) == 0 {
			p.shown = all[:1]
		}
	}
	return p.upstreamPlugin.PreScore(ctx, state, pod, feasible)
}

// nodesToCount returns the nodes whose pods PreScore must count, and prepares the index for Score.
func (p *plugin) nodesToCount(pod *corev1.Pod, wanted query, all, feasible []fwk.NodeInfo) []fwk.NodeInfo {
	if len(wanted) == 0 {
		return nil
	}
	p.index.dropOutdated(all)
	constraints := pod.Spec.TopologySpreadConstraints
	if len(constraints) == 0 {
		constraints = p.defaultConstraints
	}
	if !readsDomainCounts(constraints, feasible) {
		p.index.add(feasible)
		return nil
	}
	p.index.add(all)
	return p.index.search(all, wanted)
}

// readsDomainCounts reports whether Score reads what PreScore counts. Score reads a constraint's
// counts only for a node that has its topology key, and never if that key is the hostname.
func readsDomainCounts(constraints []corev1.TopologySpreadConstraint, feasible []fwk.NodeInfo) bool {
	return slices.ContainsFunc(constraints, func(c corev1.TopologySpreadConstraint) bool {
		return c.TopologyKey != corev1.LabelHostname && slices.ContainsFunc(feasible, func(node fwk.NodeInfo) bool {
			return metav1.HasLabel(node.Node().ObjectMeta, c.TopologyKey)
		})
	})
}

// Score hides the pods of a node that has no matching pod, and shows stand-ins otherwise.
func (p *plugin) Score(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	stored, _ := state.Read(Name) // there is none for a pod of a group
	if wanted, ok := stored.(query); ok {
		node = withPods{node, p.index.standIns(node, wanted)}
	}
	return p.upstreamPlugin.Score(ctx, state, pod, node)
}

// selectors returns selectors that together match every pod that upstream counts, and maybe more.
func (p *plugin) selectors(pod *corev1.Pod) (selectors []labels.Selector) {
	if len(pod.Spec.TopologySpreadConstraints) == 0 {
		if selector := p.defaultSelector(pod); !selector.Empty() {
			return []labels.Selector{selector}
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		// Upstream reports a selector that is invalid.
		if selector, err := metav1.LabelSelectorAsSelector(constraint.LabelSelector); err == nil && constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			selectors = append(selectors, selector)
		}
	}
	return selectors
}

type narrowedHandle struct {
	fwk.Handle
	snapshot fwk.SharedLister
}

func (h narrowedHandle) SnapshotSharedLister() fwk.SharedLister { return h.snapshot }

type narrowedSnapshot struct {
	fwk.SharedLister
	nodes fwk.NodeInfoLister
}

func (s narrowedSnapshot) NodeInfos() fwk.NodeInfoLister { return s.nodes }

type narrowedNodes struct {
	fwk.NodeInfoLister
	shown *[]fwk.NodeInfo
}

func (n narrowedNodes) List() ([]fwk.NodeInfo, error) { return *n.shown, nil }
