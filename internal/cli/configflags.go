package cli

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/simnodes"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// configFlags are the flags that describe a process. `start` and `config` share
// them, so that any start command can be viewed or validated first.
type configFlags struct {
	set  *pflag.FlagSet
	file string
	// workingDir is what relative paths are relative to. Empty means this process's.
	workingDir string
	// overrides apply the flags that were given to a configuration read from the file.
	overrides []func(*config.Config) error
}

func addConfigFlags(set *pflag.FlagSet) *configFlags {
	f := &configFlags{set: set}
	set.SortFlags = false
	set.StringVar(&f.file, "config", "", "a MasterConfig `file`; flags override it")

	bind(f, set.StringVar, "bind-address", "bindAddress", "the `IP` to listen on", func(c *config.Config) *string { return &c.BindAddress })
	bind(f, set.IntVar, "secure-port", "securePort", "the API server's `port`", func(c *config.Config) *int { return &c.SecurePort })
	bind(f, set.IntVar, "status-port", "statusPort", "the `port` for health and metrics", func(c *config.Config) *int { return &c.StatusPort })
	bind(f, set.StringVar, "advertise-address", "advertiseAddress", "the `IP` at which the cluster reaches this API server (default: the bind address, or that of the default route)",
		func(c *config.Config) *string { return &c.AdvertiseAddress })
	bind(f, set.StringVar, "endpoint", "endpoint", "the cluster's `HOST[:PORT]` in files made for other hosts (default: the advertised address)",
		func(c *config.Config) *string { return &c.Endpoint })
	bind(f, set.StringSliceVar, "tls-san", "tlsSANs", "a further `name` or IP for the serving certificate (repeatable)", func(c *config.Config) *[]string { return &c.TLSSANs })

	f.path("kubeconfig", "kubeconfig", "use the API server in this `file`, and run none", func(c *config.Config) *config.Path { return &c.Kubeconfig })
	bind(f, set.StringSliceVar, "etcd-servers", "etcd.servers", "use the etcd at these `URLs`, and run none", func(c *config.Config) *[]string { return &c.Etcd.Servers })
	f.path("etcd-cafile", "etcd.caFile", "the CA `file` that verifies --etcd-servers", func(c *config.Config) *config.Path { return &c.Etcd.CAFile })
	f.path("etcd-certfile", "etcd.certFile", "the client certificate `file` for --etcd-servers", func(c *config.Config) *config.Path { return &c.Etcd.CertFile })
	f.path("etcd-keyfile", "etcd.keyFile", "that certificate's key `file`", func(c *config.Config) *config.Path { return &c.Etcd.KeyFile })

	f.path("join", "etcd.joinFile", "on the first start, join the cluster whose \"master member invite\" wrote this `file`",
		func(c *config.Config) *config.Path { return &c.Etcd.JoinFile })
	bind(f, f.set.IntVar, "peer-port", "etcd.peerPort", "the `port` between several masters (default 2380, or one derived from another --secure-port)",
		func(c *config.Config) *int { return &c.Etcd.PeerPort })

	f.args("apiserver", "kube-apiserver", func(c *config.Config) *config.Args { return &c.APIServer.Args })
	f.args("controllers", "kube-controller-manager", func(c *config.Config) *config.Args { return &c.Controllers.Args })
	f.args("scheduler", "kube-scheduler", func(c *config.Config) *config.Args { return &c.Scheduler.Args })
	f.args("etcd", "etcd", func(c *config.Config) *config.Args { return &c.Etcd.Args })
	f.addFeatureGates()

	bind(f, set.IntVar, "simulated-nodes", "simulatedNodes.count", "run `N` nodes whose pods turn Running without containers", func(c *config.Config) *int { return &c.SimulatedNodes.Count })
	bind(f, set.BoolVar, "allow-real-nodes", "simulatedNodes.allowRealNodes", "allow simulated nodes in a cluster that has real ones", func(c *config.Config) *bool { return &c.SimulatedNodes.AllowRealNodes })
	f.override("allow-real-nodes", "simulatedNodes", func(*config.Config) error { return nil })
	f.override("simulated-nodes", "simulatedNodes.count", func(c *config.Config) error {
		if c.SimulatedNodes.Count > 0 {
			include(c, simnodes.Name)
		}
		return nil
	})

	f.addAddonFlags()

	// --with and --without are applied after the flags that imply a component, so that they
	// take precedence.
	f.addSelection()

	bind(f, set.StringVar, "log-format", "logging.format", "the log's `format`: text or json", func(c *config.Config) *string { return &c.Logging.Format })
	bind(f, func(value *int, name string, initial int, usage string) {
		set.IntVarP(value, name, "v", initial, usage)
	},
		"v", "logging.verbosity", "also show upstream's own log, up to this `level` (1 to 7)", func(c *config.Config) *int { return &c.Logging.Verbosity })
	set.Lookup("v").NoOptDefVal = "1"
	return f
}

// override runs apply if the flag was given, and records the field's origin.
func (f *configFlags) override(flag, field string, apply func(*config.Config) error) {
	f.overrides = append(f.overrides, func(cfg *config.Config) error {
		if !f.set.Changed(flag) {
			return nil
		}
		cfg.SetOrigin(field, config.OriginCommandLine)
		return apply(cfg)
	})
}

// bind declares a flag that replaces one field.
func bind[T any](f *configFlags, declare func(*T, string, T, string), flag, field, usage string, target func(*config.Config) *T) {
	value := new(T)
	declare(value, flag, *target(config.Default()), usage)
	f.override(flag, field, func(cfg *config.Config) error {
		*target(cfg) = *value
		return nil
	})
}

func (f *configFlags) path(flag, field, usage string, target func(*config.Config) *config.Path) {
	value := f.set.String(flag, "", usage)
	f.override(flag, field, func(cfg *config.Config) error {
		if *value == "" {
			return errors.New("--" + flag + " is empty; name a file")
		}
		absolute, err := filepath.Abs(f.inWorkingDir(*value))
		*target(cfg) = config.Path(absolute)
		return err
	})
}

func (f *configFlags) inWorkingDir(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(f.workingDir, path)
}

func (f *configFlags) args(section, program string, target func(*config.Config) *config.Args) {
	flag := section + "-arg"
	texts := f.set.StringArray(flag, nil, "a flag of "+program+", as `NAME=VALUE` (repeatable)")
	f.override(flag, section, func(cfg *config.Config) error {
		var args config.Args
		for _, text := range *texts {
			arg, err := config.ParseArg(text, config.OriginCommandLine)
			if err != nil {
				return usagef("--%s: %w", flag, err)
			}
			args = append(args, arg)
		}
		*target(cfg) = target(cfg).Override(args)
		return nil
	})
}

func (f *configFlags) addFeatureGates() {
	var gates map[string]bool
	f.set.Var(cliflag.NewMapStringBool(&gates), "feature-gates", "Kubernetes feature gates for every component, as `NAME=BOOL,...`")
	f.override("feature-gates", "featureGates", func(cfg *config.Config) error {
		if cfg.FeatureGates == nil {
			cfg.FeatureGates = map[string]bool{}
		}
		maps.Copy(cfg.FeatureGates, gates)
		for gate := range gates {
			cfg.SetOrigin("featureGates."+gate, config.OriginCommandLine)
		}
		return nil
	})
}

func (f *configFlags) addAddonFlags() {
	f.path("manifests", "addons.manifests", "apply the manifests in this `directory`, and again when they change",
		func(c *config.Config) *config.Path { return &c.Addons.Manifests })
	bind(f, f.set.StringSliceVar, "builtin-addons", "addons.builtin", "apply these of master's own manifests (`NAME,...`): coredns, kube-proxy, flannel, metrics-server, local-storage",
		func(c *config.Config) *[]string { return &c.Addons.Builtin })
	bind(f, f.set.BoolVar, "prune-manifests", "addons.prune", "delete an object when it is taken out of the manifests",
		func(c *config.Config) *bool { return &c.Addons.Prune })
	for flag, field := range map[string]string{"manifests": "addons.manifests", "builtin-addons": "addons.builtin"} {
		f.override(flag, field, func(c *config.Config) error {
			if c.Addons.Manifests != "" || len(c.Addons.Builtin) > 0 {
				c.SetOrigin("addons", config.OriginCommandLine)
				include(c, addons.Name)
			}
			return nil
		})
	}
}

func (f *configFlags) addSelection() {
	with := f.set.StringSlice("with", nil, "also run this `component` (repeatable)")
	without := f.set.StringSlice("without", nil, "do not run this `component` (repeatable)")
	f.override("with", "with", func(cfg *config.Config) error {
		include(cfg, *with...)
		return nil
	})
	f.override("without", "without", func(cfg *config.Config) error {
		cfg.With = slices.Concat(remove(cfg, cfg.With, *without), *with)
		cfg.Without = append(cfg.Without, *without...)
		return nil
	})
}

func include(cfg *config.Config, names ...string) {
	cfg.With, cfg.Without = append(cfg.With, names...), remove(cfg, cfg.Without, names)
}

func remove(cfg *config.Config, names, unwanted []string) []string {
	unwanted = wiring.ExpandNames(cfg, unwanted)
	return slices.DeleteFunc(wiring.ExpandNames(cfg, names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// load rereads the file and applies the command-line flags over it. If the file has
// mistakes but can be read, load returns both the configuration and the mistakes.
func (f *configFlags) load(components []string) (cfg *config.Config, mistakes error) {
	cfg = config.Default()
	if f.set.Changed("config") {
		if cfg, mistakes = config.Load(f.file); cfg == nil {
			return nil, mistakes
		}
	}
	if err := f.apply(cfg, components); err != nil {
		return nil, err
	}
	return cfg, mistakes
}

// apply applies the command line to cfg.
func (f *configFlags) apply(cfg *config.Config, components []string) error {
	if i := slices.IndexFunc(components, func(name string) bool { return strings.ContainsAny(name, "./") }); i >= 0 {
		return fmt.Errorf("%q is not a component; name a file with --config", components[i])
	}
	// -v may stand alone, so pflag takes the level in `-v 2` for an argument.
	if i := slices.IndexFunc(components, isNumber); i >= 0 && f.set.Changed("v") {
		if err := f.set.Set("v", components[i]); err != nil {
			return err
		}
		components = slices.Delete(slices.Clone(components), i, i+1)
	}
	if len(components) > 0 {
		cfg.Components, cfg.With, cfg.Without = components, nil, nil
		cfg.SetOrigin("components", config.OriginCommandLine)
	}
	for _, override := range f.overrides {
		if err := override(cfg); err != nil {
			return err
		}
	}
	return nil
}

func isNumber(text string) bool {
	_, err := strconv.Atoi(text)
	return err == nil
}
