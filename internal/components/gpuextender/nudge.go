package gpuextender

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// nudgeAnnotation is written on a node only to cause an update event.
const nudgeAnnotation = "master/gpu-room-at"

// nudgeScheduler makes the scheduler retry refused pods whenever GPU capacity is
// freed, until ctx ends. A stock scheduler retries them on any change to a node.
// It also retries when a pod is deleted, but may see the deletion before the
// ledger does.
func (e *extender) nudgeScheduler(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.room:
		}
		node := e.refusedOn.Swap(nil)
		if node == nil {
			continue
		}
		patch := hami.AnnotationPatch("", map[string]*string{nudgeAnnotation: new(time.Now().UTC().Format(time.RFC3339Nano))})
		if _, err := e.client.CoreV1().Nodes().Patch(ctx, *node, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			klog.FromContext(ctx).Error(err, "Could not tell the scheduler that GPUs have room; it retries pods by itself", "node", *node)
		}
	}
}

func (e *extender) noteRoom() {
	e.roomCount.Add(1)
	select {
	case e.room <- struct{}{}:
	default:
	}
}

// noteRefusal records that a pod was refused. roomCount is e.roomCount from before
// the ledger was read, so that capacity freed since then still causes a nudge.
func (e *extender) noteRefusal(node string, roomCount int64) {
	if e.refusedOn.Store(&node); e.roomCount.Load() != roomCount {
		e.noteRoom()
	}
}
