package config

import "fmt"

// Upstream's own limit for a cluster.
const maxSimulatedNodes = 5000

// Scheduler configures kube-scheduler.
type Scheduler struct {
	Client `yaml:",inline"`
	// ConfigFile is a KubeSchedulerConfiguration.
	ConfigFile Path `yaml:"configFile,omitempty"`
	// Args are flags of kube-scheduler.
	Args Args `yaml:"args,omitempty"`
}

// SimulatedNodes configures nodes that run no containers.
type SimulatedNodes struct {
	Client `yaml:",inline"`
	// Count is the number of nodes. Above zero, it turns the component on.
	Count int `yaml:"count,omitempty"`
	// AllowRealNodes permits simulated nodes in a cluster that has real ones,
	// where they would attract pods and never run them.
	AllowRealNodes bool `yaml:"allowRealNodes,omitempty"`
}

// Rebalancer configures the rebalancer.
type Rebalancer struct{}

// GPUExtender configures the GPU extender.
type GPUExtender struct{}

func (c *Config) setSchedulingDefaults() {}

func (v *validator) scheduling() {
	count := v.cfg.SimulatedNodes.Count
	v.check(count >= 0 && count <= maxSimulatedNodes, "simulatedNodes.count",
		fmt.Sprintf("want 0 to %d, not %d", maxSimulatedNodes, count))
}
