package profiles

import (
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/pkg/config"
)

// These are shown among a component's flags, but upstream has no such flags.
const (
	SharedGPUFlag       = "shared-gpu"
	GPURuntimeClassFlag = "gpu-runtime-class"
)

// FileArg returns the flag that scheduler.configFile implies, if it is set.
func FileArg(settings config.Scheduler, origins configfile.Origins) config.Args {
	if settings.ConfigFile == "" {
		return nil
	}
	return config.Args{origins.Arg("config", string(settings.ConfigFile), "scheduler.configFile")}
}

// SharedGPUArg returns scheduler.sharedGPU and its runtime class as `master config view`
// shows them, if they are set.
func SharedGPUArg(settings config.Scheduler, origins configfile.Origins) config.Args {
	if !settings.SharedGPU {
		return nil
	}
	return append(config.Args{origins.Arg(SharedGPUFlag, "true", "scheduler.sharedGPU")}, GPURuntimeClassArg(settings.GPURuntimeClass, origins)...)
}

// GPURuntimeClassArg returns scheduler.gpuRuntimeClass as `master config view` shows it, if it is set.
func GPURuntimeClassArg(name string, origins configfile.Origins) config.Args {
	if name == "" {
		return nil
	}
	return config.Args{origins.Arg(GPURuntimeClassFlag, name, "scheduler.gpuRuntimeClass")}
}
