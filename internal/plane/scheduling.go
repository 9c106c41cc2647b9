package plane

import (
	"github.com/master/master/internal/scheduler"
)

// schedulingEntries lists the components that extend scheduling.
func (p *Plane) schedulingEntries() []entry { return nil }

func (p *Plane) scheduler() Part {
	cfg := p.Config
	options := scheduler.Options{
		Settings: cfg.ClientArgs("scheduler", cfg.Scheduler.Client), Args: cfg.Scheduler.Args,
		Plugins: p.extensions.SchedulerPlugins, ScratchDir: p.Dir.Run(),
	}
	if file := cfg.Scheduler.ConfigFile; file != "" {
		options.Settings = append(options.Settings, p.setting("config", string(file), "scheduler.configFile"))
	}
	return p.locked(scheduler.New(options))
}
