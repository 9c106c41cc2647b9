package gpu

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
)

// holding selects the pods that can hold cards. A terminating one still does,
// and one that finishes is reported as deleted.
const holding = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

func (a *Allocator) watchPods() cache.Controller {
	return watch(a, "pods", holding, &corev1.Pod{}, handlers[*corev1.Pod]{
		slim: func(pod *corev1.Pod) *corev1.Pod {
			pod.ManagedFields, pod.Status = nil, corev1.PodStatus{Phase: pod.Status.Phase}
			if Wanted(pod) || len(podWarnings(pod)) > 0 {
				return pod
			}
			return &corev1.Pod{ObjectMeta: identity(pod.ObjectMeta)}
		},
		present:  func(pod *corev1.Pod) { a.announceRoom(a.observePod(pod)) },
		gone:     func(pod *corev1.Pod) { a.announceRoom(a.forget(pod.UID, true)) },
		warnings: podWarnings,
	})
}

func (a *Allocator) watchNodes() cache.Controller {
	return watch(a, "nodes", "", &corev1.Node{}, handlers[*corev1.Node]{
		slim: func(node *corev1.Node) *corev1.Node {
			kept := &corev1.Node{ObjectMeta: identity(node.ObjectMeta)}
			kept.Labels, kept.Annotations = node.Labels, node.Annotations
			return kept
		},
		present: func(node *corev1.Node) {
			a.announceRoom(a.observeNode(node))
			a.queues.wake(node.Name)
		},
		gone:     func(node *corev1.Node) { a.observeNode(&corev1.Node{ObjectMeta: identity(node.ObjectMeta)}) },
		warnings: nodeWarnings,
	})
}

func (a *Allocator) watchQuotas() cache.Controller {
	return watch(a, "resourcequotas", "", &corev1.ResourceQuota{}, handlers[*corev1.ResourceQuota]{
		slim: func(quota *corev1.ResourceQuota) *corev1.ResourceQuota {
			return &corev1.ResourceQuota{ObjectMeta: identity(quota.ObjectMeta), Spec: quota.Spec}
		},
		present: func(quota *corev1.ResourceQuota) { a.announceRoom(a.observeQuota(quota)) },
		gone: func(quota *corev1.ResourceQuota) {
			a.announceRoom(a.observeQuota(&corev1.ResourceQuota{ObjectMeta: identity(quota.ObjectMeta)}))
		},
		warnings: quotaWarnings,
	})
}

func identity(meta metav1.ObjectMeta) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: meta.Namespace, Name: meta.Name, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
}

// handlers say what to do with one kind of object.
type handlers[T runtime.Object] struct {
	// slim drops what the other handlers do not read, to save memory.
	slim          func(T) T
	present, gone func(T)
	// warnings are reported in events when an object first has them.
	warnings func(T) []warning
}

// watch returns an informer whose first list is a consistent read. A shared
// informer may list from an API server's stale cache, and may lag at the start of
// a term.
func watch[T interface {
	runtime.Object
	metav1.Object
}](a *Allocator, resource, selector string, kind T, h handlers[T]) cache.Controller {
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: cache.NewFilteredListWatchFromClient(a.client.CoreV1().RESTClient(), resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
			if options.FieldSelector = selector; options.ResourceVersion == "0" {
				options.ResourceVersion = ""
			}
		}),
		Transform: func(object any) (any, error) { return h.slim(object.(T)), nil },
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(object any) {
				h.present(object.(T))
				a.warn(object.(T), nil, h.warnings(object.(T)))
			},
			UpdateFunc: func(before, after any) {
				h.present(after.(T))
				a.warn(after.(T), h.warnings(before.(T)), h.warnings(after.(T)))
				// After a gap in the watch, the name can be another pod's.
				if pod, ok := before.(*corev1.Pod); ok && pod.UID != after.(T).GetUID() {
					h.gone(before.(T))
				}
			},
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				if last, ok := object.(T); ok {
					h.gone(last)
				}
			},
		},
	})
	return controller
}
