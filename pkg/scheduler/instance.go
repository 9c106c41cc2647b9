package scheduler

import (
	"context"
	"io"

	appconfig "k8s.io/kubernetes/cmd/kube-scheduler/app/config"
	"k8s.io/kubernetes/pkg/scheduler"

	"github.com/master/master/internal/scheduling/gpu"
)

// instance is a scheduler that has been set up. It holds the resources that
// upstream releases only by exiting, so that close can release them.
type instance struct {
	cfg       *appconfig.CompletedConfig
	scheduler *scheduler.Scheduler
	done      <-chan struct{}
	cancel    context.CancelFunc
	// gpus is nil unless GPUs are shared.
	gpus *gpu.Allocator
	// ran is set once the scheduler has been run, which closes its queue and plugins.
	ran bool
}

// warm fills the caches, so that a standby schedules as soon as it wins.
func (i *instance) warm(ctx context.Context) error {
	i.cfg.InformerFactory.Start(i.done)
	i.cfg.DynInformerFactory.Start(i.done)
	i.cfg.InformerFactory.WaitForCacheSyncWithContext(ctx)
	i.cfg.DynInformerFactory.WaitForCacheSync(ctx.Done())
	return i.scheduler.WaitForHandlersSync(ctx)
}

func (i *instance) close() {
	i.cancel()
	if !i.ran {
		i.scheduler.SchedulingQueue.Close()
		_ = i.scheduler.Profiles.Close() // the plugins never ran
		i.cfg.EventBroadcaster.Shutdown()
	}
	i.cfg.InformerFactory.Shutdown()
	i.cfg.DynInformerFactory.Shutdown()
}

// close closes the plugins of a scheduler that could not be set up, which upstream drops.
func (a addedPlugins) close() {
	for _, plugins := range a {
		for _, plugin := range plugins {
			if closer, ok := plugin.(io.Closer); ok {
				_ = closer.Close() // The failure of the set-up is the one to report.
			}
		}
	}
}
