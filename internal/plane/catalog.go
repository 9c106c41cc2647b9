package plane

import (
	"context"
	"slices"

	"github.com/master/master/internal/addons"
	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/gpuextender"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/namespacesecurity"
	"github.com/master/master/internal/rebalancer"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/simnodes"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// entry is a component that a process can run.
type entry struct {
	name string
	// section is where its settings are in the configuration.
	section   string
	byDefault bool
	build     func() Part
}

// catalog lists every component, each after its dependencies.
func (p *Plane) catalog() []entry {
	cfg := p.Config
	ownAPI := cfg.Kubeconfig == ""
	entries := slices.Concat([]entry{
		{etcd.Name, "etcd", ownAPI && len(cfg.Etcd.Servers) == 0, p.etcd},
		{apiserver.Name, "apiserver", ownAPI, p.apiserver},
	}, p.controllerEntries(), []entry{
		{scheduler.Name, "scheduler", true, p.scheduler},
		{simnodes.Name, "simulatedNodes", cfg.SimulatedNodes.Count > 0, func() Part { return p.locked(simnodes.New(cfg)) }},
		{namespacesecurity.Name, "namespaceSecurity", false, func() Part { return p.locked(namespacesecurity.New(cfg)) }},
		{addons.Name, "addons", cfg.Addons.Manifests != "" || len(cfg.Addons.Builtin) > 0, p.addons},
		{gpuextender.Name, "gpuExtender", false, p.gpuExtender},
		{rebalancer.Name, "rebalancer", false, p.rebalancer},
	})
	for _, added := range p.extensions.Components {
		entries = append(entries, entry{added.Name, "", true, func() Part { return p.locked(added) }})
	}
	return entries
}

// setting is the flag that a field of the configuration implies.
func (p *Plane) setting(flag, value, field string) config.Arg {
	return config.Arg{Name: flag, Value: value, Origin: p.Config.Origin(field)}
}

// locked makes a part of a component that works under a Lease.
func (p *Plane) locked(declared component.Component) Part {
	if err := p.badGlobals[p.settingsOwner(declared.Name)]; err != nil {
		declared.Configure = func() (component.Plan, error) { return component.Plan{}, err }
	}
	c := &locked.Component{Component: declared, TopLevel: p.Config.ClientArgs("", p.Config.Client), Kubeconfig: string(p.Config.Kubeconfig)}
	part := Part{
		Name: c.Name, Locked: c,
		Describe: func() (config.Args, []string, error) {
			plan, settings, err := c.Plan()
			return settings.Args, plan.Files, err
		},
		Verify: func(ctx context.Context) error {
			plan, _, err := c.Plan()
			if err != nil || plan.Verify == nil {
				return err
			}
			return plan.Verify(ctx)
		},
		Run: func(ctx context.Context, attempt *supervisor.Attempt, runtime Runtime) error {
			return c.Run(ctx, attempt, runtime.Host)
		},
	}
	if p.RunsAPIServer() {
		c.Kubeconfig, part.DependsOn = p.Dir.Kubeconfig(c.Name), []string{apiserver.Name}
	}
	return part
}
