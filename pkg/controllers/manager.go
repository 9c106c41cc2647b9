package controllers

import (
	"context"
	"slices"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// manager is the configuration that the main component and the groups share.
type manager struct {
	Options
	origins  configfile.Origins
	registry registry
	groups   []group
}

func (m manager) configureMain() (component.Plan, error) {
	l, err := m.layOut()
	if err != nil {
		return component.Plan{}, err
	}
	settings := l.flags
	for _, g := range m.groups {
		settings = append(settings, config.Arg{Name: "group", Value: l.groups[g.name].String(), Origin: g.origin})
	}
	plan := m.plan(l, slices.Concat(l.main.Controllers, l.migrated.Controllers), settings, m.mainSplitPlan(l), func(ctx context.Context, attempt builtin.Attempt, set controllerSet) error {
		return attempt.Lead(ctx, leader{l, attempt, set}.work)
	})
	plan.Builtin.AdditionalLeases = l.additionalLeases()
	return plan, nil
}

func (m manager) configureGroup(g group) (component.Plan, error) {
	l, err := m.layOut()
	if err != nil {
		return component.Plan{}, err
	}
	f := follower{main: l.main, own: l.groups[g.name], disabledInStock: g.disabledInStock}
	return m.plan(l, f.own.Controllers, append(g.flags(l.flags), f.describe(g.origin)...), m.groupSplitPlan(l, g), f.run), nil
}

func (m manager) plan(l *layout, chosen []string, settings config.Args, p splitPlan, run func(context.Context, builtin.Attempt, controllerSet) error) component.Plan {
	if m.ManualKubeletApproval {
		settings = append(slices.Clip(settings), m.origins.Arg("manual-kubelet-approval", "true", "controllers.manualKubeletApproval"))
	}
	return component.Plan{
		// The components refer to each other's Leases, so the Lease settings are fixed here from
		// Options.Defaults. The process's own defaults must not change them.
		Settings: m.defaults().Only("leader-elect", "leader-elect-resource-namespace").Override(settings),
		Files:    flags.Files(m.Args),
		Verify: func(ctx context.Context) error {
			cfg, err := complete(ctx, l, m.registry.names(), chosen)
			if err == nil {
				cfg.EventBroadcaster.Shutdown()
			}
			return err
		},
		Builtin: builtin.Plan{
			ConfigureUnit: p.configure, Stock: p.stock,
			Run: func(ctx context.Context, attempt builtin.Attempt) error {
				cfg, err := complete(ctx, l, m.registry.names(), chosen)
				if err != nil {
					return supervisor.Because(supervisor.ReasonConfig, err)
				}
				defer cfg.EventBroadcaster.Shutdown()
				return run(ctx, attempt, controllerSet{cfg, m.registry, !m.ManualKubeletApproval})
			},
		},
	}
}

// defaults returns master's own client and Lease settings, overridden by the top-level ones.
func (m manager) defaults() config.Args {
	return clientconfig.Defaults(Name).Override(m.origins.ClientArgs("", m.Defaults)).Without("leader-elect-resource-name")
}
