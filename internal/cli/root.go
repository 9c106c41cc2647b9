// Package cli is master's command line, with one file for each command.
package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/master/master/internal/cli/signals"
	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/process"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/telemetry/redact/userinfo"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake in the command line or the configuration.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func usagef(format string, values ...any) error { return usageError{fmt.Errorf(format, values...)} }

// app is what the commands share.
type app struct {
	extensions  wiring.Extensions
	dataDirFlag string
	dir         datadir.Dir
	// understood is set once the command line has been parsed and checked.
	understood bool
}

// Main runs the command in os.Args and returns its exit code.
func Main(extensions wiring.Extensions) int {
	signals.Catch()
	a := &app{extensions: extensions}
	command, err := a.root().ExecuteC()
	if err == nil {
		return 0
	}
	err = userinfo.HideError(err)
	var stderr io.Writer = os.Stderr
	if command.Name() == "start" {
		process.RefuseCallers()
		// A log that nobody reads must not keep the process from exiting.
		buffer := logging.NewBuffer(stderr)
		defer buffer.Flush()
		stderr = buffer
	}
	if logging.IsJournal(os.Stderr) {
		stderr = logging.WithPriority(stderr, slog.LevelError)
	}
	_, isUsage := errors.AsType[usageError](err)
	if isUsage || errors.Is(err, wiring.ErrInvalidConfig) || !a.understood {
		fmt.Fprintln(stderr, "master:", abridge.Text(err.Error()))
		if !a.understood {
			fmt.Fprintf(stderr, "See '%s --help'.\n", command.CommandPath())
		}
		return exitUsage
	}
	fmt.Fprintln(stderr, "master:", err)
	return exitFailure
}

func (a *app) root() *cobra.Command {
	// Upstream's packages register global flags that master ignores. Reset them so that
	// cobra does not offer them.
	pflag.CommandLine = pflag.NewFlagSet("", pflag.ContinueOnError)
	startCommand := a.startCommand()
	root := &cobra.Command{
		Use:   "master",
		Short: "A whole Kubernetes control plane in one process",
		Example: `  master start --simulated-nodes 3
  master kubectl get nodes`,
		Version:       version.Master() + ", with Kubernetes " + version.Kubernetes(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) (err error) {
			if command != startCommand {
				signals.Release()
			}
			if err := command.ValidateRequiredFlags(); err != nil {
				return err
			}
			a.understood = true
			a.dir, err = datadir.Find(a.dataDirFlag)
			return err
		},
	}
	root.PersistentFlags().StringVar(&a.dataDirFlag, "data-dir", "",
		"the process's data `directory` (default $MASTER_DATA_DIR, else /var/lib/master for root, else $XDG_DATA_HOME/master)")
	// Declare --version here, because cobra would give it the shorthand -v, which is for log
	// verbosity.
	root.Flags().Bool("version", false, "print the version")
	root.AddCommand(
		startCommand,
		a.statusCommand(),
		a.diagnoseCommand(),
		a.waitCommand(),
		a.restartCommand(),
		a.reloadCommand(),
		a.logLevelCommand(),
		a.adoptCommand(),
		a.splitCommand(),
		a.retireCommand(),
		a.configCommand(),
		a.certsCommand(),
		a.keysCommand(),
		a.snapshotCommand(),
		a.allowChangeCommand(),
		a.memberCommand(),
		a.tokenCommand(),
		a.scrapeConfigCommand(),
		a.kubectlCommand(),
		a.kubeconfigCommand(),
		versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	completion, _, _ := root.Find([]string{"completion"}) // it has just been added
	root.RemoveCommand(completion)
	root.AddCommand(group("completion", completion.Short, "  source <(master completion bash)", slices.Clone(completion.Commands())...))
	root.SetFlagErrorFunc(suggestFlag)
	return root
}

func (a *app) client() control.Client { return control.Client{Dir: a.dir} }

// group returns a command that only holds subcommands. It rejects a mistyped subcommand,
// for which cobra would print the help and exit 0.
func group(name, summary, example string, commands ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: name, Short: summary, Example: example,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			var names []string
			for _, command := range commands {
				names = append(names, command.Name())
			}
			return fmt.Errorf("there is no command %q%s", args[0], suggest.Among(args[0], names))
		},
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(commands...)
	return command
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, "--"+flag.Name) })
	return fmt.Errorf("%w%s", err, suggest.Among("--"+unknown.GetSpecifiedName(), names))
}

// exactly requires the named arguments.
func exactly(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
