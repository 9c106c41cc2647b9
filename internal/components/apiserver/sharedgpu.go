package apiserver

import (
	genericoptions "k8s.io/apiserver/pkg/server/options"

	gpuadmission "github.com/master/master/internal/scheduling/gpu/admission"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/pkg/config"
)

// sharedGPUArgs returns the scheduler's GPU settings. They are listed among the flags,
// although upstream has no such flags, so that a change restarts the server.
func (o Options) sharedGPUArgs() config.Args { return profiles.SharedGPUArg(o.Scheduler, o.Origins) }

// admitSharedGPUs adds the admission plugin for GPU pods, wherever the scheduler runs.
func (o Options) admitSharedGPUs(admission *genericoptions.AdmissionOptions) {
	if o.Scheduler.SharedGPU {
		gpuadmission.Register(admission, o.Scheduler.GPURuntimeClass)
	}
}
