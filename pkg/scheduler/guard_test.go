package scheduler

import (
	"context"
	"errors"
	"reflect"
	"testing"

	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler"
	"k8s.io/kubernetes/pkg/scheduler/backend/queue"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/profile"

	"github.com/master/master/internal/upstream/exits"
)

// notGuardedByFramework lists, by reason, the methods of framework.Framework that
// guardedFramework does not wrap.
var notGuardedByFramework = map[string][]string{
	"only the scheduling cycle calls it, under wait.UntilWithContext or the Parallelizer, which both use HandleCrash": {
		"RunPreFilterPlugins", "RunPreFilterExtensionAddPod", "RunPreFilterExtensionRemovePod",
		"RunFilterPlugins", "RunFilterPluginsWithNominatedPods", "RunPostFilterPlugins",
		"RunPreScorePlugins", "RunScorePlugins", "RunRawScorePlugins", "NormalizeScores",
		"RunReservePluginsReserve", "RunPermitPlugins", "GetNodeHint", "StoreScheduleResults",
		"RunPlacementGeneratePlugins", "RunPlacementFeasiblePlugins", "RunPlacementScorePlugins", "RunPodGroupPostFilterPlugins",
	},
	"the queue calls it from informer handlers and the scheduling cycle, which use HandleCrash": {"SignPod"},
	"only the attempt's own goroutines call it, and exits.Go recovers their panics":             {"Close", "ListPlugins"},
	"it gives plugins to the queue before guardBinding runs; see guardQueue": {
		"PreEnqueuePlugins", "EnqueueExtensions", "QueueSortFunc",
	},
	"it calls the queue, which guardQueue guards": {"Activate"},
	"it only tracks the pods that wait in Permit or PreBind, and calls no plugin": {
		"AddWaitingPod", "GetWaitingPod", "IterateOverWaitingPods", "RejectWaitingPod", "WillWaitOnPermit", "WaitOnPermit",
		"AddPodInPreBind", "GetPodInPreBind", "RemovePodInPreBind",
	},
	"it only tracks nominated pods, and calls no plugin": {
		"AddNominatedPod", "DeleteNominatedPodIfExists", "NominatedPodsForNode", "UpdateNominatedPod",
	},
	"it only gets or sets a field": {
		"APICacher", "APIDispatcher", "ClientSet", "EventRecorder", "Extenders", "KubeConfig", "Parallelizer",
		"HasFilterPlugins", "HasPostFilterPlugins", "HasScorePlugins", "PodGroupPostFilterPlugins",
		"PercentageOfNodesToScore", "PodGroupManager", "ProfileName", "SetAPICacher", "SetPodActivator", "SetPodNominator",
		"SharedCSIManager", "SharedDRAManager", "SharedInformerFactory", "SnapshotSharedLister", "MutableSnapshotSharedLister",
	},
}

// Every method of these two types panics, because the embedded interface is nil.
type (
	panickingFramework struct{ framework.Framework }
	panickingQueue     struct{ queue.SchedulingQueue }
)

func TestEveryFrameworkMethodIsGuardedOrHasAReason(t *testing.T) {
	reasons := map[string]string{}
	for reason, methods := range notGuardedByFramework {
		for _, method := range methods {
			reasons[method] = reason
		}
	}
	profiles := profile.Map{"default": panickingFramework{}}
	guardBinding(profiles)

	for method := range reflect.TypeFor[framework.Framework]().Methods() {
		reason, listed := reasons[method.Name]
		delete(reasons, method.Name)
		switch guarded := containsPanic(t, reflect.ValueOf(profiles["default"]).MethodByName(method.Name)); {
		case !guarded && !listed:
			t.Errorf("%s is not guarded. If upstream calls it in a goroutine without HandleCrash and it runs plugins, "+
				"wrap it in guardedFramework. Otherwise add it to notGuardedByFramework.", method.Name)
		case guarded && listed:
			t.Errorf("%s is guarded, but notGuardedByFramework says: %s", method.Name, reason)
		}
	}
	for method := range reasons {
		t.Errorf("framework.Framework no longer has %s; remove it from notGuardedByFramework", method)
	}
}

// activatingFramework keeps the activator that upstream's framework would give to plugins.
type activatingFramework struct {
	framework.Framework
	activator fwk.PodActivator
}

func (f *activatingFramework) SetPodActivator(activator fwk.PodActivator) { f.activator = activator }

func TestQueueIsGuardedForBindingAndPreemption(t *testing.T) {
	handle := &activatingFramework{activator: panickingQueue{}}
	sched := &scheduler.Scheduler{SchedulingQueue: panickingQueue{}, Profiles: profile.Map{"default": handle}}
	guardQueue(sched)
	for name, method := range map[string]reflect.Value{
		"Activate":                        reflect.ValueOf(sched.SchedulingQueue.Activate),
		"AddUnschedulablePodIfNotPresent": reflect.ValueOf(sched.SchedulingQueue.AddUnschedulablePodIfNotPresent),
		"MoveAllToActiveOrBackoffQueue":   reflect.ValueOf(sched.SchedulingQueue.MoveAllToActiveOrBackoffQueue),
		"a plugin's Handle.Activate":      reflect.ValueOf(handle.activator.Activate),
	} {
		if !containsPanic(t, method) {
			t.Errorf("a panic in %s would end the process", name)
		}
	}
}

// containsPanic calls a method that panics, within an attempt. It reports whether
// the panic failed the attempt instead of reaching the top of its goroutine.
func containsPanic(t *testing.T, method reflect.Value) bool {
	exits.Install()
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	scope := exits.NewScope(ctx, "scheduler", fail)
	defer scope.Close()

	escaped := false
	<-scope.Go(func(ctx context.Context) error {
		defer func() { escaped = recover() != nil }()
		var args []reflect.Value
		for parameter := range method.Type().Ins() {
			if parameter == reflect.TypeFor[context.Context]() {
				args = append(args, reflect.ValueOf(ctx))
			} else {
				args = append(args, reflect.Zero(parameter))
			}
		}
		method.Call(args)
		return nil
	})
	_, failed := errors.AsType[*exits.Fault](context.Cause(ctx))
	return failed && !escaped
}
