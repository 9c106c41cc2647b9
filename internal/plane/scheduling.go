package plane

import (
	"cmp"
	"fmt"
	"net"
	"strconv"

	"github.com/master/master/internal/gpuextender"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/rebalancer"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/pkg/config"
)

// borrowedSections are the other components' settings that a component reads.
func borrowedSections(name string) []string {
	if name == rebalancer.Name {
		return []string{"scheduler"}
	}
	return nil
}

func (p *Plane) scheduler() Part {
	cfg := p.Config
	return p.locked(scheduler.New(scheduler.Options{
		Settings: append(cfg.ClientArgs("scheduler", cfg.Scheduler.Client), p.schedulerFile()...), Args: cfg.Scheduler.Args,
		Shown: p.sharedGPU(), SharedGPU: cfg.Scheduler.SharedGPU, Plugins: p.extensions.SchedulerPlugins, ScratchDir: p.Dir.Run(),
	}))
}

func (p *Plane) schedulerFile() config.Args {
	if file := p.Config.Scheduler.ConfigFile; file != "" {
		return config.Args{p.setting("config", string(file), "scheduler.configFile")}
	}
	return nil
}

// sharedGPUSetting is shown among the scheduler's flags, and is not one of upstream's.
const sharedGPUSetting = "shared-gpu"

func (p *Plane) sharedGPU() config.Args {
	if p.Config.Scheduler.SharedGPU {
		return config.Args{p.setting(sharedGPUSetting, "true", "scheduler.sharedGPU")}
	}
	return nil
}

// gpuExtender borrows the status port's certificate and client CA, which a split unit has too.
func (p *Plane) gpuExtender() Part {
	cfg, status := p.Config, p.Config.Status
	port := strconv.Itoa(cfg.GPUExtender.Port)
	options := gpuextender.Options{
		Settings: append(cfg.ClientArgs("gpuExtender", cfg.GPUExtender.Client), p.setting("port", port, "gpuExtender.port")),
		Address:  net.JoinHostPort(cfg.BindAddress, port),
		CertFile: string(status.CertFile), KeyFile: string(status.KeyFile), ClientCAFile: string(status.ClientCAFile),
	}
	if p.RunsAPIServer() {
		// A stock scheduler trusts the cluster's CA, and not one that was chosen for scrapers.
		own := p.PKI().LeafFile(statusLeaf)
		options.CertFile, options.KeyFile, options.ClientCAFile = own, own, p.PKI().CACert(pki.ClientCA)
	}
	return p.locked(gpuextender.New(options))
}

func (p *Plane) checkExtenderPort() error {
	cfg := p.Config
	if port := cfg.GPUExtender.Port; p.Runs(gpuextender.Name) && (port == cfg.StatusPort || port == cfg.SecurePort && p.RunsAPIServer()) {
		return fmt.Errorf("gpuExtender.port is %d, and so is statusPort or securePort; change one of them", port)
	}
	return nil
}

func (p *Plane) rebalancer() Part {
	cfg, own := p.Config, p.Config.Rebalancer
	file, _ := p.schedulerFile().Override(cfg.Scheduler.Args).Last("config")
	settings := append(cfg.ClientArgs("rebalancer", own.Client),
		p.setting("policy-file", string(own.PolicyFile), "rebalancer.policyFile"),
		p.setting("settle-time", own.SettleTime.String(), "rebalancer.settleTime"),
		p.setting("interval", own.Interval.String(), "rebalancer.interval"),
		p.setting("margin", fmt.Sprint(own.Margin), "rebalancer.margin"),
		p.setting("dry-run", fmt.Sprint(own.DryRun), "rebalancer.dryRun"),
		config.Arg{Name: "scheduler-config", Value: file.Value, Origin: cmp.Or(file.Origin, config.OriginDefault)})
	return p.locked(rebalancer.New(rebalancer.Options{
		Rebalancer: own, Settings: append(settings, p.sharedGPU()...),
		SchedulerFile: file.Value, SharedGPU: cfg.Scheduler.SharedGPU, Plugins: p.extensions.SchedulerPlugins,
	}))
}
