package monitor

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/internal/telemetry/metrics"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

// leaseTargets chooses the Leases to follow. Only the follower's goroutine uses it.
type leaseTargets struct {
	monitor *Monitor

	// configured holds what spec says of each Lease, because finding that out reads files.
	spec       *wiring.Spec
	configured map[string]leaders.Target
}

// list returns the Leases of the process's components, and those of the scheduler and
// the controllers wherever they run.
func (l *leaseTargets) list(ctx context.Context) []leaders.Target {
	spec, own := l.monitor.state.Spec(), l.monitor.components()
	var targets []leaders.Target
	for _, c := range spec.Catalog {
		i := slices.IndexFunc(own, func(o metrics.Component) bool { return o.Name == c.Name })
		switch {
		case i >= 0 && c.HasLease():
			targets = append(targets, ownTarget(spec.Config, own[i]))
		case !spec.Runs(c.Name) && isEssential(c):
			target := l.elsewhere(ctx, spec, c.Name)
			// A split unit may seldom read other components' Leases, and does not export them.
			target.OnRequest = !spec.HasKeys()
			targets = append(targets, target)
		}
	}
	return targets
}

// isEssential reports whether a cluster needs some process to run the component.
func isEssential(c components.Component) bool {
	return c.Name == scheduler.Name || c.Name == controllers.Name || c.Section == controllers.Name
}

func ownTarget(cfg *config.Config, c metrics.Component) leaders.Target {
	target := newTarget(c.Name, sectionSettings(cfg, c.Name))
	target.Leading = c.State == supervisor.Running
	// Until the component has read its settings, its section is the best guess.
	if c.Lease != nil {
		target.Lease = types.NamespacedName{Namespace: c.Lease.Namespace, Name: c.Lease.Name}
	} else if c.State.Ready() {
		target.Lease = types.NamespacedName{}
	}
	return target
}

// elsewhere returns the Lease that a component would hold if this process ran it.
func (l *leaseTargets) elsewhere(ctx context.Context, spec *wiring.Spec, name string) leaders.Target {
	if spec != l.spec {
		l.spec, l.configured = spec, map[string]leaders.Target{}
	}
	if target, known := l.configured[name]; known {
		return target
	}
	// The component's files may be on another host, in which case its section must do.
	settings := sectionSettings(spec.Config, name)
	if with, err := spec.With(name); err == nil {
		c, _ := with.Components.Find(name)
		if plan, err := c.TryConfigure(ctx); err == nil {
			settings = plan.Client
		}
	}
	l.configured[name] = newTarget(name, settings)
	return l.configured[name]
}

func newTarget(name string, settings clientconfig.Settings) leaders.Target {
	target := leaders.Target{Component: name, RetryPeriod: settings.Election.RetryPeriod.Duration}
	if settings.Election.LeaderElect {
		target.Lease = types.NamespacedName(settings.Lease())
	}
	return target
}

// sectionSettings resolves a component's settings without reading any file.
func sectionSettings(cfg *config.Config, name string) clientconfig.Settings {
	var own config.Args
	switch name {
	case scheduler.Name:
		own = cfg.ClientArgs(name, cfg.Scheduler.Client).Override(cfg.Scheduler.Args)
	case controllers.Name:
		own = cfg.ClientArgs(name, cfg.Controllers.Client).Override(cfg.Controllers.Args)
	}
	stock := flags.Defaults("leader-elect-resource-name", metrics.DefaultLease(name).Name)
	settings, _ := clientconfig.Resolve(name, cfg.ClientArgs("", cfg.Client), stock.Override(own)) // whoever runs the component reports its mistakes
	return settings
}

// clientOfCandidate returns a client with the credentials of the component that competes
// for a Lease here, or nil unless that component has a kubeconfig of its own.
func (m *Monitor) clientOfCandidate(ctx context.Context, lease types.NamespacedName) coordinationclient.LeasesGetter {
	for _, status := range m.state.Statuses() {
		c, runs := m.state.Spec().Components.Find(status.Name)
		if !runs || status.Lease == nil || status.Lease.Namespace != lease.Namespace || status.Lease.Name != lease.Name {
			continue
		}
		// The component's own attempts report what is wrong with its settings.
		plan, _ := c.TryConfigure(ctx)
		if kubeconfig := plan.Client.Connection.Kubeconfig; kubeconfig != "" {
			if config, err := clientconfig.LoadKubeconfig(kubeconfig); err == nil {
				if client, err := coordinationclient.NewForConfig(config); err == nil {
					return client
				}
			}
		}
	}
	return nil
}
