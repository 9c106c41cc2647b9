package gpu

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

const (
	// lockExpiry is the age at which HAMi itself considers a node's lock expired.
	lockExpiry = 5 * time.Minute
	// bindGrace is how long a lock may name a pod that is not bound. The Binding
	// immediately follows the lock, unless the scheduler died between the two.
	bindGrace = 5 * time.Second
	// lockRecheck is how often a waiting pod checks the lock again. A change to the
	// pod that holds the lock causes no node event.
	lockRecheck = time.Second
)

// queue lines up the pods that want one node's lock, so that one at a time asks for it.
type queue struct {
	turn  chan struct{}
	first atomic.Pointer[types.UID]
	// changed tells the first pod that the node has been written.
	changed chan struct{}
}

func (q *queue) isFirst(pod types.UID) bool {
	first := q.first.Load()
	return first != nil && *first == pod
}

func (q *queue) leave(pod types.UID) {
	if q.isFirst(pod) {
		q.first.Store(nil)
		<-q.turn
	}
}

// queues holds a *queue for each node that has had a pod.
type queues struct{ byNode sync.Map }

func (qs *queues) of(node string) *queue {
	q, _ := qs.byNode.LoadOrStore(node, &queue{turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)})
	return q.(*queue)
}

func (qs *queues) wake(node string) {
	if q, ok := qs.byNode.Load(node); ok {
		select {
		case q.(*queue).changed <- struct{}{}:
		default:
		}
	}
}

// lockNode may leave the pod first in the queue even if it fails.
func (a *Allocator) lockNode(ctx context.Context, pod *corev1.Pod, node string) error {
	gaveUp := func() error {
		return fmt.Errorf("gave up waiting for %s on node %s; check the node's device plugin: %w", hami.NodeLock, node, ctx.Err())
	}
	q := a.queues.of(node)
	select {
	case q.turn <- struct{}{}:
		q.first.Store(new(pod.UID))
	case <-ctx.Done():
		return gaveUp()
	}
	for {
		locked, err := a.tryLock(ctx, cache.MetaObjectToName(pod), node)
		if locked || err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			return err
		}
		select {
		case <-q.changed:
		case <-time.After(lockRecheck):
		case <-ctx.Done():
			return gaveUp()
		}
	}
}

func (a *Allocator) tryLock(ctx context.Context, pod cache.ObjectName, name string) (bool, error) {
	nodes := a.client.CoreV1().Nodes()
	node, err := nodes.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return false, err
	}
	// A lock that cannot be read is of no use to the device plugin either.
	if held, err := hami.ParseLock(node.Annotations[hami.NodeLock]); err == nil && held.Pod != pod {
		if needed, err := a.stillNeeded(ctx, held, name); needed || err != nil {
			return false, err
		}
	}
	lock := hami.Lock{Since: time.Now(), Pod: pod}.String()
	_, err = nodes.Patch(ctx, name, types.MergePatchType, hami.AnnotationPatch(node.ResourceVersion, map[string]*string{hami.NodeLock: &lock}), metav1.PatchOptions{})
	return err == nil, err
}

// stillNeeded reports whether the device plugin may yet serve the lock's pod.
func (a *Allocator) stillNeeded(ctx context.Context, lock hami.Lock, node string) (bool, error) {
	age := time.Since(lock.Since).Abs()
	if age > lockExpiry || lock.Pod.Name == "" || lock.Pod.Namespace == "" {
		return age <= lockExpiry, nil
	}
	holder, err := a.client.CoreV1().Pods(lock.Pod.Namespace).Get(ctx, lock.Pod.Name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return false, nil
	case err != nil:
		return false, err
	case holder.Spec.NodeName == "":
		return age <= bindGrace, nil
	default:
		return holder.Spec.NodeName == node && holder.Status.Phase == corev1.PodPending && holder.Annotations[hami.BindPhase] == hami.PhaseAllocating, nil
	}
}
