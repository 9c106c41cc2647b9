package namespacesecurity

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/master/master/internal/kube/reconcile"
)

// The annotations, under OpenShift's names.
const (
	uidRangeKey = "openshift.io/sa.scc.uid-range"
	groupsKey   = "openshift.io/sa.scc.supplemental-groups"
	labelKey    = "openshift.io/sa.scc.mcs"
)

// exhaustedRetry is how often a namespace is retried while the pool is exhausted.
const exhaustedRetry = 5 * time.Second

// allocator assigns blocks to namespaces for one term.
type allocator struct {
	pool   pool
	ledger *ledger
	mark   *mark
	queue  reconcile.Queue
	client coreclient.NamespaceInterface
	cached corelisters.NamespaceLister
	events record.EventRecorder
	// fail ends the term.
	fail func(error)
}

// observe keeps the ledger in step with the namespaces, and then queues them.
func (a *allocator) observe() cache.ResourceEventHandler {
	note := func(object any) {
		namespace := object.(*corev1.Namespace)
		uids, _ := a.pool.touchedBy(namespace.Annotations[uidRangeKey]) // sync reports a malformed one
		a.ledger.set(namespace.Name, uids, a.pool.labelledAs(namespace.Annotations[labelKey]))
		a.queue.Add(cache.MetaObjectToName(namespace))
	}
	return cache.ResourceEventHandlerFuncs{
		AddFunc:    note,
		UpdateFunc: func(_, object any) { note(object) },
		DeleteFunc: func(object any) {
			if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
				a.ledger.set(name.Name)
				a.queue.Add(name)
			}
		},
	}
}

func (a *allocator) sync(ctx context.Context, key cache.ObjectName) error {
	// An offered block stays reserved for its namespace until the informer shows the
	// outcome, because a write that returned an error may still have been applied.
	offer := "offered to " + key.Name
	namespace, err := a.cached.Get(key.Name)
	if err != nil || namespace.DeletionTimestamp != nil {
		a.ledger.set(offer)
		return nil
	}
	if existing, has := namespace.Annotations[uidRangeKey]; has {
		a.ledger.set(offer)
		if _, err := a.pool.touchedBy(existing); err != nil {
			a.events.Eventf(namespace, corev1.EventTypeWarning, "MalformedUIDRange",
				"%s is %.40q: %v. Correct it, or remove it to be given a range", uidRangeKey, existing, err)
		}
		return nil
	}

	block, ok := a.ledger.take(offer)
	if !ok {
		a.events.Eventf(namespace, corev1.EventTypeWarning, "UIDPoolExhausted",
			"All %d blocks of UIDs are in use, or were within %s. Widen namespaceSecurity.uidRange", a.pool.blocks, a.ledger.reuseAfter)
		a.queue.AddAfter(key, exhaustedRetry)
		return nil
	}
	if err := a.mark.raise(ctx, a.pool.start(block+1)); isStale(err) {
		// Another allocator may have raised the mark. Only a new term reads it again.
		a.fail(err)
		return nil
	} else if err != nil {
		return err
	}
	namespace = namespace.DeepCopy()
	metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, uidRangeKey, a.pool.uidRange(block))
	metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, groupsKey, a.pool.uidRange(block))
	if !metav1.HasAnnotation(namespace.ObjectMeta, labelKey) {
		metav1.SetMetaDataAnnotation(&namespace.ObjectMeta, labelKey, label(block))
	}
	_, err = a.client.Update(ctx, namespace, metav1.UpdateOptions{})
	return err
}
