// Package reconcile is the work loop that master's own controllers share: keys
// from informers go into a rate-limited queue, and workers take them out.
package reconcile

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/master/master/pkg/component"
)

// Queue holds the names of objects that need attention.
type Queue struct {
	workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// NewQueue returns a queue whose metrics carry the name. Run shuts it down.
func NewQueue(name string) Queue {
	return Queue{workqueue.NewTypedRateLimitingQueueWithConfig(
		workqueue.DefaultTypedControllerRateLimiter[cache.ObjectName](),
		workqueue.TypedRateLimitingQueueConfig[cache.ObjectName]{Name: name})}
}

// Watch queues every object of informer, now and whenever it changes or goes.
func (q Queue) Watch(informer cache.SharedInformer) error {
	add := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			q.Add(name)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: add, DeleteFunc: add, UpdateFunc: func(_, object any) { add(object) },
	})
	return err
}

// Run calls sync for each name, and again later when it fails, until ctx ends.
func (q Queue) Run(ctx context.Context, workers int, sync func(context.Context, cache.ObjectName) error) error {
	tasks := []func(context.Context) error{func(ctx context.Context) error {
		<-ctx.Done()
		q.ShutDown()
		return nil
	}}
	for range workers {
		tasks = append(tasks, func(ctx context.Context) error {
			for more := true; more && ctx.Err() == nil; {
				more = q.next(ctx, sync)
			}
			return nil
		})
	}
	return component.Parallel(ctx, tasks...)
}

func (q Queue) next(ctx context.Context, sync func(context.Context, cache.ObjectName) error) bool {
	name, shutDown := q.Get()
	if shutDown {
		return false
	}
	defer q.Done(name)
	err := sync(ctx, name)
	if err == nil {
		q.Forget(name)
		return true
	}
	// Conflict and AlreadyExists only mean that the cache was stale.
	if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		klog.FromContext(ctx).Error(err, "Will retry", "object", name)
	}
	q.AddRateLimited(name)
	return true
}
