package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/sandbox"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

func (a *app) configCommand() *cobra.Command {
	return group("config", "Check a configuration, view the resulting flags, or convert one",
		"  master config validate", a.configViewCommand(), a.configValidateCommand(), a.configImportCommand())
}

// whichConfig is the help on the configuration that `view` and `validate` read.
const whichConfig = `

Without --config, it reads the file and the arguments of this data directory's master, and
applies yours over them. With --config, it reads that file and your arguments alone.
Standard error says which file is read.`

// loadConfig loads the configuration for `view` and `validate`, and says which file it reads.
// It returns mistakes as configFlags.load does.
func (a *app) loadConfig(command *cobra.Command, flags *configFlags, components []string) (cfg *config.Config, mistakes error) {
	if flags.set.Changed("config") {
		fmt.Fprintf(command.ErrOrStderr(), "Reading %s.\n", printable(flags.file))
		return flags.load(components)
	}
	source, err := a.source()
	if err != nil {
		return nil, err
	}
	fmt.Fprintf(command.ErrOrStderr(), "Reading %s.\n", source)
	if cfg, mistakes = source.load(); cfg == nil {
		return nil, mistakes
	}
	if err := flags.apply(cfg, components); err != nil {
		return nil, err
	}
	source.enter()
	return cfg, mistakes
}

// resolve resolves the configuration for an offline command, as `start` does before it
// locks the directory.
func (a *app) resolve(command *cobra.Command, cfg *config.Config, dir datadir.Dir) (*wiring.Spec, error) {
	if err := logging.New(command.ErrOrStderr(), config.Default().Logging).Capture(); err != nil {
		return nil, err
	}
	exits.Install()
	spec, err := wiring.Resolve(cfg, dir, a.extensions)
	if err == nil {
		err = spec.ApplyGlobals()
	}
	if err != nil {
		return nil, usageError{err}
	}
	return spec, nil
}

func printNotices(command *cobra.Command, spec *wiring.Spec) {
	for _, notice := range spec.Notices {
		fmt.Fprintln(command.ErrOrStderr(), "Note:", notice)
	}
}

// componentView is a component in `config view`.
type componentView struct {
	Name  string      `json:"name"`
	Flags config.Args `json:"flags"`
}

type configView struct {
	// Process holds the flags that apply to every component.
	Process    config.Args     `json:"process"`
	Components []componentView `json:"components"`
}

func (a *app) configViewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "view [COMPONENT...]",
		Short:   "Print each component's final flags, and where each value came from",
		Long:    "Print the flags that `master start` would give each component, for the same arguments." + whichConfig,
		Example: "  master config view\n  master config view --config master.yaml --scheduler-arg kube-api-qps=100",
	}
	format := addOutputFlag(command)
	flags := addConfigFlags(command.Flags())
	command.RunE = func(command *cobra.Command, components []string) error {
		given, err := a.loadConfig(command, flags, components)
		if err != nil {
			return usageError{err}
		}
		spec, err := a.resolve(command, given, a.dir)
		if err != nil {
			return err
		}
		printNotices(command, spec)
		cfg := spec.Config
		view := configView{Process: append(config.Args{
			{Name: "v", Value: fmt.Sprint(cfg.Logging.Verbosity), Origin: cfg.Origin("logging.verbosity")},
			{Name: "logging-format", Value: cfg.Logging.Format, Origin: cfg.Origin("logging.format")},
		}, spec.Globals...)}
		var mistakes []error
		for _, c := range spec.Components {
			plan, err := c.TryConfigure(command.Context())
			if err != nil {
				mistakes = append(mistakes, usagef("%s: %w", c.Name, err))
			}
			view.Components = append(view.Components, componentView{c.Name, plan.Settings})
		}
		return errors.Join(append(mistakes, printAs(command.OutOrStdout(), *format, view, printView))...)
	}
	return command
}

func printView(out io.Writer, view configView) {
	for _, component := range append([]componentView{{"process", view.Process}}, view.Components...) {
		fmt.Fprintf(out, "%s:\n", component.Name)
		for _, arg := range component.Flags {
			fmt.Fprintf(out, "  %s  # %s\n", shell.Join(arg.String()), arg.Origin)
		}
	}
}

func (a *app) configValidateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate [COMPONENT...]",
		Short: "Find the mistakes that would refuse a start or put a component in Backoff",
		Long: `Check the arguments that "master start" would be given, with upstream's own flag
parsing and validation. It needs no cluster and leaves the data directory alone.
Unless --config is given without --data-dir, it also checks that the data directory would start.` + whichConfig,
		Example: "  master config validate\n  master config validate --config master.yaml",
	}
	flags := addConfigFlags(command.Flags())
	command.RunE = func(command *cobra.Command, components []string) error {
		cfg, mistakes := a.loadConfig(command, flags, components)
		if cfg == nil {
			return usageError{mistakes}
		}
		spec, err := a.validateHere(command, cfg)
		// A file that is named by itself may be meant for another cluster.
		if err == nil && (!flags.set.Changed("config") || a.dataDirFlag != "") {
			err = a.checkDirectory(cfg)
		}
		if mistakes != nil {
			return usageError{errors.Join(mistakes, err)}
		}
		if err != nil {
			return err
		}
		printNotices(command, spec)
		fmt.Fprintln(command.OutOrStdout(), "The configuration is valid.")
		return nil
	}
	return command
}

// validateHere is validate for a process with this data directory's split units.
func (a *app) validateHere(command *cobra.Command, cfg *config.Config) (spec *wiring.Spec, err error) {
	err = withScratchDir(func(scratch datadir.Dir) error {
		// Whether `without` may name etcd or the API server depends on the split units. Anyone
		// may validate a file, so records that cannot be read are left out.
		recorded, _ := units.Store(a.dir.PKI()).List()
		if err := units.Store(scratch.PKI()).Add(recorded...); err != nil {
			return err
		}
		spec, err = a.validate(command, cfg, scratch)
		return err
	})
	return spec, err
}

// checkDirectory fails if a valid configuration, or this version, contradicts this data directory's
// cluster, which would refuse a start too. A directory that cannot be read contradicts nothing.
func (a *app) checkDirectory(cfg *config.Config) error {
	if spec, err := wiring.Resolve(cfg, a.dir, a.extensions); err == nil {
		if err := claim.CheckIdentity(spec); errors.Is(err, wiring.ErrInvalidConfig) {
			return err
		}
		if metadata, err := a.dir.ReadMetadata(); err == nil {
			if _, err := claim.CheckVersion(spec, metadata); err != nil {
				return wiring.Invalid(err)
			}
		}
	}
	return nil
}

// validate checks a configuration. It creates throwaway keys in scratch, because
// upstream's validation reads them.
func (a *app) validate(command *cobra.Command, cfg *config.Config, scratch datadir.Dir) (*wiring.Spec, error) {
	spec, err := a.resolve(command, cfg, scratch)
	if err != nil {
		return nil, err
	}
	if err := claim.Provision(spec); err != nil {
		return nil, err
	}
	if err := errors.Join(spec.Components.Verify(command.Context()), sandbox.CheckService(command.Context(), spec)); err != nil {
		return nil, usageError{err}
	}
	return spec, nil
}

func withScratchDir(use func(datadir.Dir) error) error {
	scratch, err := os.MkdirTemp("", "master-validate-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	lock, err := datadir.Dir(scratch).Lock()
	if err != nil {
		return err
	}
	defer lock.Release()
	return use(datadir.Dir(scratch))
}
