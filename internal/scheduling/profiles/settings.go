package profiles

import (
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/pkg/config"
)

// SharedGPUFlag is shown among the scheduler's flags, but upstream has no such flag.
const SharedGPUFlag = "shared-gpu"

// FileArg returns the flag that scheduler.configFile implies, if it is set.
func FileArg(settings config.Scheduler, origins configfile.Origins) config.Args {
	if settings.ConfigFile == "" {
		return nil
	}
	return config.Args{origins.Arg("config", string(settings.ConfigFile), "scheduler.configFile")}
}

// SharedGPUArg returns scheduler.sharedGPU as `master config view` shows it, if it is set.
func SharedGPUArg(settings config.Scheduler, origins configfile.Origins) config.Args {
	if !settings.SharedGPU {
		return nil
	}
	return config.Args{origins.Arg(SharedGPUFlag, "true", "scheduler.sharedGPU")}
}
