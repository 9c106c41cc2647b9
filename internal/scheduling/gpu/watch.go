package gpu

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// holding selects the pods that can hold cards. A terminating one still does,
// and one that finishes is reported as deleted.
const holding = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

func (a *Allocator) watchPods() cache.Controller {
	slim := func(pod *corev1.Pod) *corev1.Pod {
		if Wanted(pod) {
			pod.ManagedFields, pod.Status = nil, corev1.PodStatus{}
			return pod
		}
		return &corev1.Pod{ObjectMeta: identity(pod.ObjectMeta)}
	}
	return watch(a, "pods", holding, &corev1.Pod{}, slim,
		func(pod *corev1.Pod) { a.announceRoom(a.observePod(pod)) },
		func(pod *corev1.Pod) { a.announceRoom(a.forget(pod.UID, true)) })
}

func (a *Allocator) watchNodes() cache.Controller {
	slim := func(node *corev1.Node) *corev1.Node {
		kept := &corev1.Node{ObjectMeta: identity(node.ObjectMeta)}
		kept.Annotations = node.Annotations
		return kept
	}
	return watch(a, "nodes", "", &corev1.Node{}, slim,
		func(node *corev1.Node) {
			a.announceRoom(a.observeCards(node.Name, node.Annotations[hami.NodeCards]))
			a.queues.wake(node.Name)
		},
		func(node *corev1.Node) { a.observeCards(node.Name, "") })
}

func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
}

// watch returns an informer whose first list is a consistent read. A shared
// informer may list from an API server's stale cache, and may lag at the start of
// a term.
func watch[T interface {
	runtime.Object
	metav1.Object
}](a *Allocator, resource, selector string, kind T, slim func(T) T, present, gone func(T)) cache.Controller {
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: cache.NewFilteredListWatchFromClient(a.client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
			if options.FieldSelector = selector; options.ResourceVersion == "0" {
				options.ResourceVersion = ""
			}
		}),
		Transform: func(object any) (any, error) { return slim(object.(T)), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) { present(object.(T)) },
			UpdateFunc: func(before, after any) {
				present(after.(T))
				// After a gap in the watch, the name can be another pod's.
				if pod, ok := before.(*corev1.Pod); ok && pod.UID != after.(T).GetUID() {
					gone(before.(T))
				}
			},
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				if last, ok := object.(T); ok {
					gone(last)
				}
			},
		},
	})
	return controller
}
