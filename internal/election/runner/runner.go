// Package runner runs a component under its Lease. It connects the public
// contract of package component to the supervisor and the election: for each
// attempt it resolves the settings, grants the rights, and builds the one fenced
// client configuration.
package runner

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Options are the settings that a process has for all of its components.
type Options struct {
	// Defaults are the top-level client and Lease settings.
	Defaults config.Args
	// Kubeconfig holds the component's credentials, unless its own settings name
	// others. Empty means the credentials of the pod that master runs in.
	Kubeconfig string
	// Server is listed among the settings, so that the component restarts when the address in
	// Kubeconfig changes.
	Server config.Args
}

// New returns a component that runs declared under its Lease.
func New(declared component.Component, o Options) components.Component {
	user := cmp.Or(declared.User, "system:master:"+declared.Name)
	return components.Component{Name: declared.Name, User: user, Configure: func() (components.Plan, error) {
		plan, err := declared.Configure()
		if err != nil {
			return components.Plan{Files: plan.Files}, err
		}
		settings, err := resolve(declared.Name, o.Defaults, plan.Settings)
		grant := rbac.Grant{Name: declared.Name, User: user, Rules: declared.Rules, NamespaceRules: declared.NamespaceRules}
		if settings.Election.LeaderElect {
			grant.Lease = settings.Lease()
		}
		grants := []rbac.Grant{grant}
		for _, lease := range plan.Builtin.AdditionalLeases {
			grants = append(grants, additionalGrant(grant, lease))
		}
		return components.Plan{
			Settings: slices.Concat(settings.Args, o.Server), Files: plan.Files, Verify: plan.Verify, Client: settings, Grants: grants, Builtin: plan.Builtin,
			Probe: func(ctx context.Context, _ components.Host) error {
				return probe(ctx, declared.Name, settings, o.Kubeconfig)
			},
			Run: func(ctx context.Context, progress *supervisor.Attempt, host components.Host) error {
				client, err := clientConfig(declared.Name, settings, o.Kubeconfig)
				if err != nil {
					return supervisor.Because(supervisor.ReasonConfig, err)
				}
				a := &attempt{Attempt: progress, host: host, grant: grant, unfenced: client, lease: settings.Election}
				if settings.HasDefaultTimings() {
					a.rivals = host.Rivals
				}
				return a.run(ctx, plan)
			},
		}, err
	}}
}

func resolve(name string, defaults, own config.Args) (clientconfig.Settings, error) {
	settings, err := clientconfig.Resolve(name, defaults, own)
	if err == nil && settings.Connection.Kubeconfig != "" {
		if _, err = clientconfig.LoadKubeconfig(settings.Connection.Kubeconfig); err != nil {
			arg, _ := settings.Args.Last("kubeconfig")
			err = fmt.Errorf("%s: %w; remove the setting to use master's own credentials", arg.Origin, err)
		}
	}
	return settings, err
}
