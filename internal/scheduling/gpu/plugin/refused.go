package plugin

import (
	"context"
	"maps"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/internal/scheduling/gpu"
)

// refusedPods tracks the pods that have asked for a GPU and have none yet. They
// are retried when the ledger has room. The scheduler's own events are not enough,
// because it can see a pod's deletion before the ledger does, and retry too soon.
type refusedPods struct {
	mu   sync.Mutex
	pods map[string]*corev1.Pod
}

func newRefusedPods(ctx context.Context, allocator *gpu.Allocator, handle fwk.Handle) (*refusedPods, error) {
	r := &refusedPods{pods: map[string]*corev1.Pod{}}
	allocator.OnRoom(func() {
		if pods := r.all(); len(pods) > 0 {
			handle.Activate(klog.FromContext(ctx), pods)
		}
	})
	_, err := handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: func(object any) {
			if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
				object = missed.Obj
			}
			if pod, ok := object.(*corev1.Pod); ok {
				r.remove(pod)
			}
		},
	})
	return r, err
}

func (r *refusedPods) add(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pods[string(pod.UID)] = pod
}

func (r *refusedPods) remove(pod *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.pods, string(pod.UID))
}

// all returns the pods without removing them, because the scheduler ignores
// Activate for a pod that is preempting.
func (r *refusedPods) all() map[string]*corev1.Pod {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.pods)
}
