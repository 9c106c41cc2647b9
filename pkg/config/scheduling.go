package config

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// maxSimulatedNodes is the largest cluster that upstream supports.
	maxSimulatedNodes = 5000
	maxSimulatedGPUs  = 16
)

// Scheduler configures kube-scheduler.
type Scheduler struct {
	Client `yaml:",inline"`
	// ConfigFile is a KubeSchedulerConfiguration.
	ConfigFile Path `yaml:"configFile,omitempty"`
	// SharedGPU lets pods ask for parts of a GPU, in HAMi's resource names.
	SharedGPU bool `yaml:"sharedGPU,omitempty"`
	// GPURuntimeClass is the RuntimeClass that a pod gets if it shares a GPU and names none.
	GPURuntimeClass string `yaml:"gpuRuntimeClass,omitempty"`
	// StockTopologySpread turns off the index that lets PodTopologySpread skip the nodes
	// with no matching pod. The scores are the same either way.
	StockTopologySpread bool `yaml:"stockTopologySpread,omitempty"`
	// Args are flags of kube-scheduler.
	Args Args `yaml:"args,omitempty"`
}

// SimulatedNodes configures nodes that run no containers.
type SimulatedNodes struct {
	Client `yaml:",inline"`
	// Count is the number of nodes. Above zero, it turns the component on.
	Count int `yaml:"count,omitempty"`
	// GPUs is the number of cards on each node.
	GPUs int `yaml:"gpus,omitempty"`
	// AllowRealNodes permits simulated nodes in a cluster that has real ones,
	// where they would attract pods and never run them.
	AllowRealNodes bool `yaml:"allowRealNodes,omitempty"`
}

// Rebalancer configures the rebalancer.
type Rebalancer struct {
	Client `yaml:",inline"`
	// PolicyFile is a DeschedulerPolicy. Empty means every strategy, in every
	// namespace, with no limits.
	PolicyFile Path `yaml:"policyFile,omitempty"`
	// SettleTime is how long a node must be Ready and schedulable before pods move to it.
	SettleTime time.Duration `yaml:"settleTime"`
	// Interval is the time after one round of rebalancing at which another starts.
	// Zero means no periodic rounds.
	Interval time.Duration `yaml:"interval,omitempty"`
	// Margin is how many points a preferred node must score above the pod's current
	// node for the pod to move.
	Margin int `yaml:"margin,omitempty"`
	// DryRun reports which pods would be evicted, and evicts none.
	DryRun bool `yaml:"dryRun,omitempty"`
}

// GPUExtender configures the GPU extender.
type GPUExtender struct {
	Client `yaml:",inline"`
	// Port is where the extender listens for the scheduler, on the process's bind address.
	Port int `yaml:"port,omitempty"`
}

func (c *Config) setSchedulingDefaults() {
	c.Rebalancer = Rebalancer{SettleTime: time.Minute, Margin: 10}
	c.GPUExtender.Port = 8445
}

func (v *validator) scheduling() {
	count := v.cfg.SimulatedNodes.Count
	v.check(count >= 0 && count <= maxSimulatedNodes, "simulatedNodes.count",
		fmt.Sprintf("want 0 to %d, not %d", maxSimulatedNodes, count))
	gpus := v.cfg.SimulatedNodes.GPUs
	v.check(gpus >= 0 && gpus <= maxSimulatedGPUs, "simulatedNodes.gpus", fmt.Sprintf("want 0 to %d, not %d", maxSimulatedGPUs, gpus))
	port := v.cfg.GPUExtender.Port
	v.check(isPort(port), "gpuExtender.port", fmt.Sprintf("want a port from 1 to 65535, not %d", port))
	if class := v.cfg.Scheduler.GPURuntimeClass; class != "" {
		v.check(len(validation.IsDNS1123Subdomain(class)) == 0, "scheduler.gpuRuntimeClass", fmt.Sprintf("want the name of a RuntimeClass, such as nvidia, not %q", class))
		v.check(v.cfg.Scheduler.SharedGPU, "scheduler.gpuRuntimeClass", "has no effect without scheduler.sharedGPU; set that too")
	}

	rebalancer := v.cfg.Rebalancer
	v.check(rebalancer.SettleTime >= 0, "rebalancer.settleTime", "cannot be negative")
	v.check(rebalancer.Interval >= 0, "rebalancer.interval", "cannot be negative; leave it out for no interval")
	v.check(rebalancer.Margin > 0, "rebalancer.margin", "must be above zero, or pods would be evicted for a tie")
}
