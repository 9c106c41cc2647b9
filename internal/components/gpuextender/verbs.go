package gpuextender

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/master/master/internal/scheduling/draft"
	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/gpu/hami"
	"github.com/master/master/internal/scheduling/profiles"
)

const (
	// lockTimeout leaves time to tell the scheduler why a pod was not bound.
	lockTimeout = profiles.ExtenderTimeout - 5*time.Second
)

var errNoNodeNames = errors.New("the request needs Pod and NodeNames; set nodeCacheCapable: true")

// extender answers the verbs for one term.
type extender struct {
	term      context.Context
	client    kubernetes.Interface
	allocator *gpu.Allocator
	// refusedOn names a node if any pod has been refused since the last nudge.
	refusedOn atomic.Pointer[string]
	// roomCount counts the times that capacity was freed, and room signals each time.
	roomCount atomic.Int64
	room      chan struct{}
}

func newExtender(term context.Context, client kubernetes.Interface, runtimeClass string) *extender {
	e := &extender{term: term, client: client, allocator: gpu.NewAllocator(), room: make(chan struct{}, 1)}
	e.allocator.RuntimeClass, e.allocator.EventSource = runtimeClass, "master-"+Name
	e.allocator.OnRoom(e.noteRoom)
	return e
}

func (e *extender) filter(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.ExtenderFilterResult, error) {
	if args.Pod == nil || args.NodeNames == nil {
		return extenderv1.ExtenderFilterResult{}, errNoNodeNames
	}
	if !gpu.Wanted(args.Pod) {
		return extenderv1.ExtenderFilterResult{NodeNames: args.NodeNames}, nil
	}
	// Every refusal is unresolvable, because the scheduler picks preemption victims
	// without knowing which GPUs they hold.
	fitting, refused, roomCount := []string{}, extenderv1.FailedNodesMap{}, e.roomCount.Load()
	request, invalid := e.allocator.Request(args.Pod)
	for _, node := range *args.NodeNames {
		if invalid != nil {
			refused[node] = invalid.Error()
		} else if refusal := e.allocator.Check(request, node, nil); refusal != nil {
			refused[node] = refusal.Reason
		} else {
			fitting = append(fitting, node)
		}
	}
	if len(fitting) == 0 && len(refused) > 0 {
		e.noteRefusal((*args.NodeNames)[0], roomCount)
	}
	return extenderv1.ExtenderFilterResult{NodeNames: &fitting, FailedAndUnresolvableNodes: refused}, nil
}

func (e *extender) prioritize(_ context.Context, args extenderv1.ExtenderArgs) (extenderv1.HostPriorityList, error) {
	if args.Pod == nil || args.NodeNames == nil {
		return nil, errNoNodeNames
	}
	if !gpu.Wanted(args.Pod) {
		return nil, nil
	}
	request, err := e.allocator.Request(args.Pod)
	if err != nil {
		return nil, err
	}
	var priorities extenderv1.HostPriorityList
	scores := e.allocator.Scores(request, *args.NodeNames, extenderv1.MaxExtenderPriority)
	for _, node := range *args.NodeNames {
		priorities = append(priorities, extenderv1.HostPriority{Host: node, Score: scores[node]})
	}
	return priorities, nil
}

func (e *extender) bind(ctx context.Context, args extenderv1.ExtenderBindingArgs) (extenderv1.ExtenderBindingResult, error) {
	pod, err := e.client.CoreV1().Pods(args.PodNamespace).Get(ctx, args.PodName, metav1.GetOptions{})
	switch {
	case err != nil:
	case pod.UID != args.PodUID:
		err = fmt.Errorf("pod %s/%s has been replaced", pod.Namespace, pod.Name)
	case gpu.Wanted(pod):
		err = e.allocateAndBind(ctx, pod, args.Node)
	default:
		err = util.BindPod(ctx, e.client, draft.Binding(pod, args.Node, nil))
	}
	if err != nil {
		return extenderv1.ExtenderBindingResult{Error: err.Error()}, nil
	}
	return extenderv1.ExtenderBindingResult{}, nil
}

// allocateAndBind also reserves the cards. The extender protocol has no call
// between choosing a node and binding to it, and none to undo a reservation.
func (e *extender) allocateAndBind(call context.Context, pod *corev1.Pod, node string) error {
	request, err := e.allocator.Request(pod)
	if err != nil {
		return err
	}
	if err := e.allocator.Reserve(request, node); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(call, lockTimeout)
	defer cancel()
	annotations, err := e.allocator.Lock(waiting, pod, node)
	if err == nil {
		binding := draft.Binding(pod, node, annotations)
		binding.Labels = hami.Labels(node)
		// The Binding uses the term's context, because cancelling it with the scheduler's
		// request would leave its outcome unknown.
		err = util.BindPod(e.term, e.client, binding)
	}
	if err != nil {
		e.allocator.Release(e.term, pod, node)
		return err
	}
	e.allocator.Bound(pod, node)
	return nil
}
