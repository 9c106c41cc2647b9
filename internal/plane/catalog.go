package plane

import (
	"context"
	"strconv"
	"strings"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/simnodes"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/flags"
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
	entries := []entry{
		{etcd.Name, "etcd", ownAPI && len(cfg.Etcd.Servers) == 0, p.etcd},
		{apiserver.Name, "apiserver", ownAPI, p.apiserver},
		{controllers.Name, "controllers", true, p.controllers},
		{scheduler.Name, "scheduler", true, p.scheduler},
		{simnodes.Name, "simulatedNodes", cfg.SimulatedNodes.Count > 0, func() Part { return p.locked(simnodes.New(cfg)) }},
	}
	for _, added := range p.extensions.Components {
		entries = append(entries, entry{added.Name, "", true, func() Part { return p.locked(added) }})
	}
	return entries
}

// setting is the flag that a field of the configuration implies.
func (p *Plane) setting(flag, value, field string) config.Arg {
	return config.Arg{Name: flag, Value: value, Origin: p.Config.Origin(field)}
}

func (p *Plane) etcd() Part {
	server := &etcd.Server{Dir: p.Dir, Member: p.EtcdMember(), Args: p.Config.Etcd.Args}
	return Part{
		Name:     etcd.Name,
		Describe: func() (config.Args, []string, error) { return server.Flags(), nil, nil },
		Verify:   func(context.Context) error { return server.Verify() },
		Run: func(ctx context.Context, attempt *supervisor.Attempt, runtime Runtime) error {
			return server.Run(ctx, attempt, runtime.EtcdLog)
		},
	}
}

func (p *Plane) apiserver() Part {
	part := Part{
		Name: apiserver.Name,
		Describe: func() (config.Args, []string, error) {
			return p.apiServer().Flags(), nil, p.badGlobals[apiserver.Name]
		},
		Verify: func(ctx context.Context) error {
			if err := p.badGlobals[apiserver.Name]; err != nil {
				return err
			}
			return p.apiServer().Verify(ctx)
		},
		Run: func(ctx context.Context, attempt *supervisor.Attempt, _ Runtime) error {
			if err := p.badGlobals[apiserver.Name]; err != nil {
				return supervisor.Because(supervisor.ReasonConfig, err)
			}
			return p.apiServer().Run(ctx, attempt)
		},
	}
	if p.Runs(etcd.Name) {
		part.DependsOn = []string{etcd.Name}
	}
	return part
}

// apiServer is built on each use: etcd's address may depend on its directory existing.
func (p *Plane) apiServer() *apiserver.Server {
	cfg := p.Config
	settings := config.Args{
		p.setting("bind-address", cfg.BindAddress, "bindAddress"),
		p.setting("secure-port", strconv.Itoa(cfg.SecurePort), "securePort"),
		p.setting("advertise-address", p.Advertised.String(), "advertiseAddress"),
		p.setting("service-cluster-ip-range", strings.Join(cfg.ServiceCIDRs, ","), "serviceCIDRs"),
	}
	if p.Runs(etcd.Name) {
		socket, err := p.Dir.SocketAddress(etcd.Name)
		if err != nil {
			socket = p.Dir.SocketPath(etcd.Name) // only for show: etcd fails for the same reason
		}
		settings = append(settings, flags.Defaults("etcd-servers", "unix://"+socket)...)
	}
	for _, external := range []config.Arg{
		p.setting("etcd-servers", strings.Join(cfg.Etcd.Servers, ","), "etcd.servers"),
		p.setting("etcd-cafile", string(cfg.Etcd.CAFile), "etcd.caFile"),
		p.setting("etcd-certfile", string(cfg.Etcd.CertFile), "etcd.certFile"),
		p.setting("etcd-keyfile", string(cfg.Etcd.KeyFile), "etcd.keyFile"),
	} {
		if external.Value != "" {
			settings = append(settings, external)
		}
	}
	return &apiserver.Server{PKI: p.PKI(), LoopbackOnly: p.Advertised.IsLoopback(), Settings: settings, Args: cfg.APIServer.Args}
}

func (p *Plane) controllers() Part {
	cfg := p.Config
	options := controllers.Options{Settings: cfg.ClientArgs("controllers", cfg.Controllers.Client), Args: cfg.Controllers.Args}
	if p.RunsAPIServer() {
		options.PKI = p.PKI()
	}
	// In another's cluster our default ranges would be a guess, and a wrong one
	// hands nodes addresses for good.
	if p.RunsAPIServer() || cfg.Origin("podCIDRs") != config.OriginDefault {
		options.Settings = append(options.Settings,
			p.setting("allocate-node-cidrs", "true", "podCIDRs"),
			p.setting("cluster-cidr", strings.Join(cfg.PodCIDRs, ","), "podCIDRs"))
	}
	if p.RunsAPIServer() || cfg.Origin("serviceCIDRs") != config.OriginDefault {
		options.Settings = append(options.Settings, p.setting("service-cluster-ip-range", strings.Join(cfg.ServiceCIDRs, ","), "serviceCIDRs"))
	}
	return p.locked(controllers.New(options))
}

func (p *Plane) scheduler() Part {
	cfg := p.Config
	options := scheduler.Options{
		Settings: cfg.ClientArgs("scheduler", cfg.Scheduler.Client), Args: cfg.Scheduler.Args,
		Plugins: p.extensions.SchedulerPlugins, ScratchDir: p.Dir.Run(),
	}
	if file := cfg.Scheduler.ConfigFile; file != "" {
		options.Settings = append(options.Settings, p.setting("config", string(file), "scheduler.configFile"))
	}
	return p.locked(scheduler.New(options))
}

// locked makes a part of a component that works under a Lease.
func (p *Plane) locked(declared component.Component) Part {
	if err := p.badGlobals[declared.Name]; err != nil {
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
