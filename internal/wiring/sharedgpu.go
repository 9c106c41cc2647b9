package wiring

import "github.com/master/master/pkg/config"

// gpuSections lists the other sections that the API server and the GPU extender read.
func gpuSections(cfg *config.Config) []string {
	if cfg.Scheduler.SharedGPU {
		return []string{"scheduler"}
	}
	return nil
}
