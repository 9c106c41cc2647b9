package scheduler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/profile"
)

// guardBinding makes a plugin's panic during binding fail the attempt. Upstream
// binds in a goroutine without HandleCrash, where a panic would end the process.
func guardBinding(profiles profile.Map) {
	for name, unguarded := range profiles {
		profiles[name] = guardedFramework{unguarded}
	}
}

// guardedFramework covers each call of the binding cycle that runs plugins.
type guardedFramework struct{ framework.Framework }

func (g guardedFramework) RunPreBindPreFlights(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	defer utilruntime.HandleCrashWithContext(ctx)
	return g.Framework.RunPreBindPreFlights(ctx, state, pod, node)
}

func (g guardedFramework) RunPreBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	defer utilruntime.HandleCrashWithContext(ctx)
	return g.Framework.RunPreBindPlugins(ctx, state, pod, node)
}

func (g guardedFramework) RunBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) *fwk.Status {
	defer utilruntime.HandleCrashWithContext(ctx)
	return g.Framework.RunBindPlugins(ctx, state, pod, node)
}

func (g guardedFramework) RunPostBindPlugins(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	defer utilruntime.HandleCrashWithContext(ctx)
	g.Framework.RunPostBindPlugins(ctx, state, pod, node)
}

func (g guardedFramework) RunReservePluginsUnreserve(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node string) {
	defer utilruntime.HandleCrashWithContext(ctx)
	g.Framework.RunReservePluginsUnreserve(ctx, state, pod, node)
}
