// Package gpu allocates shares of GPUs to pods, for HAMi's device plugin to
// serve. The scheduler plugin and the extender both call its Allocator:
//
//	Request → Check, Scores → Reserve → Lock → the caller binds → Bound or Release
package gpu

import (
	"context"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"

	"github.com/master/master/internal/scheduling/gpu/hami"
	"github.com/master/master/pkg/component"
)

const (
	auditInterval = time.Minute
	// quotaTimeout is how long the pods that want no GPU wait for the ResourceQuotas to be read.
	quotaTimeout = 5 * time.Second
	// quotaProbeInterval is the pause before each check of why they have not been read.
	quotaProbeInterval = time.Second
)

// Allocator hands out cards for one term.
type Allocator struct {
	// RuntimeClass is scheduler.gpuRuntimeClass.
	RuntimeClass string
	// EventSource names the component in the allocator's events. If it is empty, there are none.
	EventSource string

	*ledger
	events record.EventRecorder
	client kubernetes.Interface
	queues queues
	onRoom []func()
}

// NewAllocator returns an allocator whose ledger is empty until Run is called.
func NewAllocator() *Allocator { return &Allocator{ledger: newLedger()} }

// OnRoom registers a function to call whenever a refused pod may now fit. Call
// OnRoom before Run. The function must not block.
func (a *Allocator) OnRoom(notify func()) { a.onRoom = append(a.onRoom, notify) }

func (a *Allocator) announceRoom(appeared bool) {
	if appeared {
		for _, notify := range a.onRoom {
			notify()
		}
	}
}

// Run builds the ledger, and then keeps it up to date while work runs. Call it
// once the term has begun, so that it sees all that the last leader bound.
func (a *Allocator) Run(ctx context.Context, client kubernetes.Interface, work func(context.Context) error) error {
	a.client = client
	if a.EventSource != "" {
		events := record.NewBroadcaster(record.WithContext(ctx))
		defer events.Shutdown()
		events.StartRecordingToSink(&coreclient.EventSinkImpl{Interface: client.CoreV1().Events(metav1.NamespaceAll)})
		a.events = events.NewRecorder(scheme.Scheme, corev1.EventSource{Component: a.EventSource})
	}
	pods, nodes, quotas := a.watchPods(), a.watchNodes(), a.watchQuotas()
	quotasSettled := make(chan struct{})
	return component.Parallel(ctx,
		func(ctx context.Context) error { pods.RunWithContext(ctx); return nil },
		func(ctx context.Context) error { nodes.RunWithContext(ctx); return nil },
		func(ctx context.Context) error { quotas.RunWithContext(ctx); return nil },
		func(ctx context.Context) error {
			// An API server that is starting may forbid every request, so its refusal counts
			// only after it has served the pods and nodes.
			if cache.WaitFor(ctx, "", pods.HasSyncedChecker(), nodes.HasSyncedChecker()) {
				a.awaitQuotas(ctx, quotas.HasSyncedChecker().Done(), sync.OnceFunc(func() { close(quotasSettled) }))
			}
			return nil
		},
		func(ctx context.Context) error {
			wait.UntilWithContext(ctx, a.audit, auditInterval)
			return nil
		},
		func(ctx context.Context) error {
			if !cache.WaitFor(ctx, "", pods.HasSyncedChecker(), nodes.HasSyncedChecker()) {
				return nil
			}
			select {
			case <-quotasSettled:
			case <-time.After(quotaTimeout):
			case <-ctx.Done():
				return nil
			}
			return work(ctx)
		})
}

// awaitQuotas enforces the ResourceQuotas once listed is closed. A component with an earlier
// release's rights may not list them, and then places pods without them for the time being.
// It calls settled when pods need wait no longer.
func (a *Allocator) awaitQuotas(ctx context.Context, listed <-chan struct{}, settled func()) {
	logger, probe, waived := klog.FromContext(ctx), time.NewTicker(quotaProbeInterval), false
	defer probe.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-listed:
			if waived {
				logger.Info("ResourceQuotas can now be read, so those on GPUs are enforced")
			}
			a.markQuotasRead()
			settled()
			a.announceRoom(true)
			return
		case <-probe.C:
			_, err := a.client.CoreV1().ResourceQuotas(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
			if waived = apierrors.IsForbidden(err); waived {
				probe.Stop()
				logger.Error(err, "ResourceQuotas on GPUs are not enforced until this component's ClusterRole has the missing rule",
					"rule", "{apiGroups: [''], resources: [resourcequotas], verbs: [list, watch]}")
				a.waiveQuotas()
				settled()
				a.announceRoom(true)
			}
		}
	}
}

// Request is ParseRequest, and also refuses a pod that lacks a runtime class if one is required.
func (a *Allocator) Request(pod *corev1.Pod) (*Request, error) {
	request, err := ParseRequest(pod)
	if err == nil && a.RuntimeClass != "" && pod.Spec.RuntimeClassName == nil {
		return nil, fmt.Errorf("a GPU pod needs a runtime class; create it with `runtimeClassName: %s`", a.RuntimeClass)
	}
	return request, err
}

// Lock waits until a pod with a reservation has its node's lock, and returns the
// annotations to bind it with. Other nodes' pods are not held up.
func (a *Allocator) Lock(ctx context.Context, pod *corev1.Pod, node string) (map[string]string, error) {
	if err := a.lockNode(ctx, pod, node); err != nil {
		return nil, err
	}
	allocation, err := a.reconfirm(pod.UID)
	if err != nil {
		return nil, err
	}
	return allocation.Annotations(node, time.Now()), nil
}

// Bound records that a pod's Binding succeeded.
func (a *Allocator) Bound(pod *corev1.Pod, node string) {
	a.markSent(pod.UID)
	a.queues.of(node).leave(pod.UID)
}

// Release undoes Reserve and Lock after a failure. A Binding whose response was
// lost may have succeeded. So if one may have been sent, Release first reads the
// pod, retrying until ctx ends.
func (a *Allocator) Release(ctx context.Context, pod *corev1.Pod, node string) {
	if queue := a.queues.of(node); queue.isFirst(pod.UID) {
		defer queue.leave(pod.UID)
		name, bound := cache.MetaObjectToName(pod), false
		unknown := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (answered bool, _ error) {
			var err error
			bound, err = a.runsOn(ctx, name, pod.UID, node)
			return err == nil, nil
		})
		if bound || unknown != nil {
			a.markSent(pod.UID)
			return
		}
		if err := hami.Unlock(ctx, a.client.CoreV1().Nodes(), node, name); err != nil && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "Could not unlock the node's GPUs; the next pod will take the lock over", "node", node)
		}
	}
	a.announceRoom(a.forget(pod.UID, false))
}

// audit frees the claims of pods that came and went while the watch was broken.
func (a *Allocator) audit(ctx context.Context) {
	for uid, held := range a.unseen() {
		if runs, err := a.runsOn(ctx, cache.MetaObjectToName(held.pod), uid, held.node); err == nil && !runs {
			a.announceRoom(a.forget(uid, false))
		}
	}
}

func (a *Allocator) runsOn(ctx context.Context, name cache.ObjectName, uid types.UID, node string) (bool, error) {
	pod, err := a.client.CoreV1().Pods(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil && pod.UID == uid && pod.Spec.NodeName == node && !podutil.IsPodTerminal(pod), err
}
