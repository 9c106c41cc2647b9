package scheduler

import (
	"context"
	"errors"
	"os"
	"runtime"
	"slices"

	"k8s.io/client-go/rest"
	"k8s.io/component-base/configz"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/framework/parallelize"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/profiles"
	"github.com/master/master/internal/scheduling/spread"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/collectors"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// configzName is where app.Run publishes its configuration. It fails if the
// name is taken.
const configzName = "componentconfig"

// stockSpreadFlag is shown among the flags, so that a change restarts the scheduler.
// Upstream has no such flag.
const stockSpreadFlag = "stock-topology-spread"

// command is one configured run of kube-scheduler.
type command struct {
	Options
	file  *configFile
	flags *options.Options
}

func (o Options) configure() (component.Plan, error) {
	origins := configfile.Origins(o.Origin)
	own := slices.Concat(origins.ClientArgs("scheduler", o.Client), profiles.FileArg(o.Scheduler, origins)).Override(o.Args)
	path, _ := own.Last("config")
	if err := flags.CheckFiles(own.Only("config")); err != nil {
		return component.Plan{}, err
	}
	file, err := readConfigFile(path.Value)
	if err != nil {
		return component.Plan{}, err
	}
	if o.SharedGPU {
		if err := profiles.EnableSharedGPU(&file.KubeSchedulerConfiguration); err != nil {
			return component.Plan{}, file.blame(err)
		}
	}
	var shown config.Args
	if o.StockTopologySpread {
		shown = config.Args{origins.Arg(stockSpreadFlag, "true", "scheduler.stockTopologySpread")}
	} else {
		spread.Enable(&file.KubeSchedulerConfiguration)
	}
	// Upstream's plugins are CPU-bound, so more workers than cores only add overhead.
	if file.Parallelism == nil && len(o.Plugins) == 0 {
		file.Parallelism = new(int32(min(runtime.GOMAXPROCS(0), parallelize.DefaultParallelism)))
	}
	settings := flags.Defaults("leader-elect-resource-name", "kube-scheduler").Override(file.clientArgs()).Override(own)

	c := &command{Options: o, file: file}
	err = flags.Serially(func() error {
		c.flags = options.NewOptions()
		c.flags.SecureServing.BindPort = 0
		set, parsed := flags.Join(*c.flags.Flags), settings.Without(clientconfig.FlagNames()...)
		return errors.Join(
			flags.RefuseServing(*c.flags.Flags, settings),
			flags.RefuseLogging(*c.flags.Flags, settings),
			globals.Refuse(settings),
			flags.Refuse(settings.Only("write-config-to"), "it would end the process; use `master config view`"),
			flags.Set(set, parsed),
			flags.Limits{}.Check(set, parsed),
		)
	})
	plan := component.Plan{
		Settings: slices.Concat(settings, shown, profiles.SharedGPUArg(o.Scheduler, origins)), Verify: c.verify, Run: c.run,
		Builtin: builtin.Plan{ConfigureUnit: configureUnit, Stock: o.stock},
	}
	if path.Value != "" {
		plan.Files = []string{path.Value}
	}
	return plan, err
}

// verify builds a scheduler with an offline client, because upstream checks plugin
// names and arguments only while it builds one.
func (c *command) verify(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	built, err := c.setUp(ctx, &rest.Config{Host: "https://unused.invalid", Transport: offline{}, Burst: 1})
	if err == nil {
		built.close()
	}
	return err
}

func (c *command) run(ctx context.Context, attempt component.Attempt) error {
	informerName, releaseName, err := collectors.NameInformers("kube-scheduler")
	if err != nil {
		return err
	}
	defer releaseName()
	c.flags.InformerName = informerName
	built, err := c.setUp(ctx, attempt.ClientConfig())
	if err != nil {
		return err
	}
	defer built.close()
	if !built.cfg.ComponentConfig.DelayCacheUntilActive {
		if err := built.warm(ctx); err != nil {
			return err
		}
	}
	return attempt.Lead(ctx, func(ctx context.Context, ready func()) error {
		if err := built.warm(ctx); err != nil {
			return err
		}
		schedule := func(ctx context.Context) error {
			configz.Delete(configzName)
			defer configz.Delete(configzName)
			defer built.publishResources()()
			ready()
			built.ran = true
			// With leader election off, app.Run returns an error even after a clean stop.
			if err := app.Run(ctx, built.cfg, built.scheduler); ctx.Err() == nil {
				return err
			}
			return nil
		}
		if built.gpus != nil {
			return built.gpus.Run(ctx, built.cfg.Client, schedule)
		}
		return schedule(ctx)
	})
}

// setUp calls app.Setup with generated files, and removes the files afterwards.
func (c *command) setUp(ctx context.Context, client *rest.Config) (*instance, error) {
	if err := c.file.checkInputs(); err != nil {
		return nil, supervisor.Because(supervisor.ReasonConfig, err)
	}
	dir, err := os.MkdirTemp(c.ScratchDir, "scheduler-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	kubeconfig, err := shareTransport(ctx, dir, client)
	if err != nil {
		return nil, err
	}
	if c.flags.ConfigFile, err = c.file.generate(dir, kubeconfig, client); err != nil {
		return nil, err
	}

	ctx, cancel := context.WithCancel(ctx)
	built := &instance{done: ctx.Done(), cancel: cancel}
	plugins, added := c.Plugins, addedPlugins{}
	if c.SharedGPU {
		built.gpus = gpu.NewAllocator()
		built.gpus.RuntimeClass, built.gpus.EventSource = c.GPURuntimeClass, "master-"+Name
		plugins = profiles.WithSharedGPU(plugins, built.gpus)
	}
	defer func() {
		if built.scheduler == nil { // Setup has failed or panicked.
			cancel()
			added.close()
		}
	}()
	// Setup runs outside flags.Serially, because a plugin's factory may block and must
	// not delay other components.
	built.cfg, built.scheduler, err = app.Setup(ctx, c.flags, func(registry frameworkruntime.Registry) error {
		return errors.Join(registry.Register(spread.Name, spread.New), registry.Merge(added.recording(plugins)))
	})
	if err != nil {
		return nil, supervisor.Because(supervisor.ReasonConfig, c.file.blame(err))
	}
	if err := added.enableEditing(built.scheduler.Profiles, built.cfg.ComponentConfig.Profiles); err != nil {
		built.close()
		return nil, supervisor.Because(supervisor.ReasonConfig, c.file.blame(err))
	}
	guardBinding(built.scheduler.Profiles)
	guardQueue(built.scheduler)
	return built, nil
}
