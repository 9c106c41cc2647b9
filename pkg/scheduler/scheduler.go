// Package scheduler is the component that runs the kube-scheduler command.
//
// Master builds its scheduler from the configuration's scheduler section. To add
// plugins to it, use start.Options.SchedulerPlugins. To configure the scheduler in
// code instead, pass the result of [New] in start.Options.Components, where it
// replaces the built-in scheduler.
//
// The command's own leader election is off, because it ends the process when it
// loses the Lease. Master holds the same Lease, kube-scheduler, on its behalf.
package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "scheduler"

// Options configure the scheduler. The zero value is upstream's default scheduler.
type Options struct {
	// Scheduler has the same meaning as in a configuration file.
	config.Scheduler
	// Plugins are registered beside upstream's. A profile must enable them.
	Plugins frameworkruntime.Registry
	// ScratchDir holds the files that are generated for upstream to read. Empty
	// means the system's temporary directory.
	ScratchDir string
	// Origin, if set, says where a field was set, as [config.Config.Origin] does.
	// Error messages and `master config view` show it.
	Origin func(field string) string
}

// New returns the component.
func New(o Options) component.Component {
	declared := component.Component{Name: Name, User: user.KubeScheduler, Configure: o.configure}
	// The stock role cannot patch a pod with the editors' changes, or a node with its GPU
	// lock, and cannot read quotas.
	if len(o.Plugins) > 0 || o.SharedGPU {
		declared.Rules = append(declared.Rules, rbac.Rule(corev1.GroupName, "pods", "patch"))
	}
	if o.SharedGPU {
		declared.Rules = append(declared.Rules, rbac.Rule(corev1.GroupName, "nodes", "patch"), rbac.Rule(corev1.GroupName, "resourcequotas", "list", "watch"))
	}
	return declared
}
