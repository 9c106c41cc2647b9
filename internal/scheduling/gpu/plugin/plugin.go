// Package plugin is the scheduler plugin that allocates shared GPUs.
package plugin

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/gpu/hami"
	"github.com/master/master/pkg/scheduler/prebind"
)

// Name is the plugin's name in a profile.
const Name = "SharedGPU"

// lockTimeout is how long a pod queues for a node before it is scheduled afresh.
const lockTimeout = 2 * time.Minute

type sharedGPU struct {
	allocator *gpu.Allocator
	refused   *refusedPods
}

var _ interface {
	fwk.PreFilterPlugin
	fwk.FilterPlugin
	fwk.PreScorePlugin
	fwk.ScorePlugin
	fwk.ReservePlugin
	prebind.Editor
	fwk.PostBindPlugin
	fwk.SignPlugin
	fwk.EnqueueExtensions
} = &sharedGPU{}

// Factory builds each profile's plugin on one allocator.
func Factory(allocator *gpu.Allocator) frameworkruntime.PluginFactory {
	return func(ctx context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		if args != nil {
			return nil, errors.New("it takes no args; a pod chooses its policies by annotation")
		}
		refused, err := newRefusedPods(ctx, allocator, handle)
		return &sharedGPU{allocator, refused}, err
	}
}

func (*sharedGPU) Name() string { return Name }

// cycle is the plugin's state for one pod.
type cycle struct {
	request *gpu.Request
	// victims are the pods that preemption is considering for removal.
	victims sets.Set[types.UID]
	// nominated are the requests of pods that have preempted others on the node.
	nominated []*gpu.Request
	scores    map[string]int64
	reserved  bool
}

func (c *cycle) Clone() fwk.StateData {
	clone := *c
	clone.victims, clone.nominated = c.victims.Clone(), slices.Clone(c.nominated)
	return &clone
}

// cycleOf is nil for a pod that wants no GPU.
func cycleOf(state fwk.CycleState) *cycle {
	data, _ := state.Read(Name)
	c, _ := data.(*cycle)
	return c
}

// SignPod keeps opportunistic batching on for pods that want no GPU.
func (*sharedGPU) SignPod(_ context.Context, pod *corev1.Pod) ([]fwk.SignFragment, *fwk.Status) {
	if gpu.Wanted(pod) {
		return nil, fwk.NewStatus(fwk.Unschedulable, "pods that share GPUs are not batched")
	}
	return nil, nil
}

// EventsToRegister retries a pod when it is updated, such as to correct an
// annotation. The allocator triggers the retries for freed capacity.
func (*sharedGPU) EventsToRegister(context.Context) ([]fwk.ClusterEventWithHint, error) {
	return []fwk.ClusterEventWithHint{{Event: fwk.ClusterEvent{Resource: fwk.TargetPod, ActionType: fwk.Update}}}, nil
}

func (p *sharedGPU) PreFilter(_ context.Context, state fwk.CycleState, pod *corev1.Pod, _ []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	if !gpu.Wanted(pod) {
		return nil, fwk.NewStatus(fwk.Skip)
	}
	request, err := p.allocator.Request(pod)
	if err != nil {
		return nil, fwk.NewStatus(fwk.UnschedulableAndUnresolvable, err.Error())
	}
	// The pod is added before the ledger is read, so that capacity freed just
	// afterwards still triggers a retry.
	p.refused.add(pod)
	state.Write(Name, &cycle{request: request, victims: sets.New[types.UID]()})
	return nil, nil
}

func (p *sharedGPU) PreFilterExtensions() fwk.PreFilterExtensions { return p }

// AddPod is told of a victim that is spared, or of a pod that is nominated for the node.
func (*sharedGPU) AddPod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, added fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	switch c, pod := cycleOf(state), added.GetPod(); {
	case c == nil || !gpu.Wanted(pod):
	case c.victims.Has(pod.UID):
		c.victims.Delete(pod.UID)
	default:
		if request, err := gpu.ParseRequest(pod); err == nil {
			c.nominated = append(c.nominated, request)
		}
	}
	return nil
}

func (*sharedGPU) RemovePod(_ context.Context, state fwk.CycleState, _ *corev1.Pod, victim fwk.PodInfo, _ fwk.NodeInfo) *fwk.Status {
	if c := cycleOf(state); c != nil {
		c.victims.Insert(victim.GetPod().UID)
	}
	return nil
}

func (p *sharedGPU) Filter(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	c := cycleOf(state)
	if c == nil {
		return nil
	}
	switch refusal := p.allocator.Check(c.request, node.Node().Name, c.victims, c.nominated...); {
	case refusal == nil:
		return nil
	case refusal.Lasting:
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, refusal.Reason)
	default:
		return fwk.NewStatus(fwk.Unschedulable, refusal.Reason)
	}
}

func (p *sharedGPU) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	c := cycleOf(state)
	if c == nil {
		return fwk.NewStatus(fwk.Skip)
	}
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Node().Name
	}
	c.scores = p.allocator.Scores(c.request, names, fwk.MaxScore)
	return nil
}

func (*sharedGPU) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if c := cycleOf(state); c != nil {
		return c.scores[node.Node().Name], nil
	}
	return 0, nil
}

func (*sharedGPU) ScoreExtensions() fwk.ScoreExtensions { return nil }

func (p *sharedGPU) Reserve(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	c := cycleOf(state)
	if c == nil {
		return nil
	}
	p.refused.remove(pod)
	err := p.allocator.Reserve(c.request, node)
	c.reserved = err == nil
	return fwk.AsStatus(err)
}

// Unreserve releases only this cycle's reservation. It is also called after a
// failed Reserve, when the pod's claim may belong to an earlier cycle.
func (p *sharedGPU) Unreserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	if c := cycleOf(state); c != nil && c.reserved {
		p.allocator.Release(ctx, pod, node)
	}
}

// EditPod takes the lock here, and not in PreBind, so that it is not held while
// volumes are provisioned.
func (p *sharedGPU) EditPod(ctx context.Context, state fwk.CycleState, draft *corev1.Pod, node string) *fwk.Status {
	if cycleOf(state) == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	annotations, err := p.allocator.Lock(ctx, draft, node)
	if err != nil {
		return fwk.AsStatus(err)
	}
	for key, value := range annotations {
		metav1.SetMetaDataAnnotation(&draft.ObjectMeta, key, value)
	}
	for key, value := range hami.Labels(node) {
		metav1.SetMetaDataLabel(&draft.ObjectMeta, key, value)
	}
	return nil
}

func (p *sharedGPU) PostBind(_ context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	if cycleOf(state) != nil {
		p.allocator.Bound(pod, node)
	}
}
