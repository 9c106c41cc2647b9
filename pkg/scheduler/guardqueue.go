package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// guardQueue makes a plugin's panic in the scheduling queue fail the attempt. The
// queue runs PreEnqueue plugins, queueing hints and the QueueSort plugin in its
// caller's goroutine, and the goroutines of binding and of asynchronous preemption
// have no HandleCrash. Call guardQueue before the informers start.
//
// The goroutine in which the queue flushes its backoff queue stays unguarded,
// because upstream offers no way to wrap it. That goroutine runs the QueueSort
// plugin, and also PreEnqueue plugins if SchedulerPopFromBackoffQ is off.
func guardQueue(sched *scheduler.Scheduler) {
	sched.SchedulingQueue = guardedQueue{sched.SchedulingQueue}
	for _, profile := range sched.Profiles {
		profile.SetPodActivator(sched.SchedulingQueue)
	}
}

// guardedQueue covers each call from binding or preemption that runs plugins.
type guardedQueue struct{ queue.SchedulingQueue }

func (g guardedQueue) Activate(logger klog.Logger, pods map[string]*corev1.Pod) {
	defer utilruntime.HandleCrashWithLogger(logger)
	g.SchedulingQueue.Activate(logger, pods)
}

func (g guardedQueue) AddUnschedulablePodIfNotPresent(logger klog.Logger, pod *framework.QueuedPodInfo, cycle int64) error {
	defer utilruntime.HandleCrashWithLogger(logger)
	return g.SchedulingQueue.AddUnschedulablePodIfNotPresent(logger, pod, cycle)
}

func (g guardedQueue) MoveAllToActiveOrBackoffQueue(logger klog.Logger, event fwk.ClusterEvent, oldObj, newObj any, check queue.PreEnqueueCheck) {
	defer utilruntime.HandleCrashWithLogger(logger)
	g.SchedulingQueue.MoveAllToActiveOrBackoffQueue(logger, event, oldObj, newObj, check)
}
