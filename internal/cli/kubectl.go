package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	basecli "k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	kubectl "k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/plugin"
	kubectlutil "k8s.io/kubectl/pkg/cmd/util"

	"github.com/master/master/internal/storage/datadir"
)

func (a *app) kubectlCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "kubectl [ARGUMENT...]",
		Short: "Run kubectl against this cluster",
		Long:  "Run the built-in kubectl as this cluster's administrator. $KUBECONFIG is ignored, with a note; --kubeconfig is not.",
		Example: `  master kubectl get pods -A
  master kubectl --data-dir ./trial get nodes`,
		DisableFlagParsing: true,
		RunE: func(command *cobra.Command, args []string) error {
			named, args := takeDataDir(args)
			dir, err := datadir.Find(named)
			if err != nil {
				return err
			}
			kubeconfig, err := clusterKubeconfig(dir)
			if err != nil && needsCluster(args) {
				return err
			}
			if ignoresKubeconfig(os.Getenv("KUBECONFIG"), kubeconfig, args) {
				fmt.Fprintf(command.ErrOrStderr(), "Note: KUBECONFIG is ignored, and %s is used. To use another file, pass --kubeconfig.\n", printable(kubeconfig))
			}
			// The kubeconfig is passed in the environment, so that kubectl plugins get it too.
			if err := os.Setenv("KUBECONFIG", escapeFromPathList(kubeconfig)); err != nil {
				return err
			}
			// kubectl reads its arguments from os.Args, and exits by itself on an error.
			os.Args = append([]string{"kubectl"}, args...)
			_, _ = logs.GlogSetter(kubectl.GetLogVerbosity(os.Args)) // kubectl reports a bad level
			kubectlutil.CheckErr(basecli.RunNoErrOutput(newKubectl(kubeconfig)))
			return nil
		},
	}
}

// newKubectl is kubectl.NewDefaultKubectlCommand, with no proxy between kubectl and this cluster.
func newKubectl(kubeconfig string) *cobra.Command {
	streams := genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	flags := genericclioptions.NewConfigFlags(true).WithDeprecatedPasswordFlag().WithDiscoveryBurst(300).WithDiscoveryQPS(50)
	return kubectl.NewDefaultKubectlCommandWithArgs(kubectl.KubectlOptions{
		PluginHandler: kubectl.NewDefaultPluginHandler(plugin.ValidPluginFilenamePrefixes), Arguments: os.Args, IOStreams: streams,
		ConfigFlags: flags.WithWarningPrinter(streams).WithWrapConfigFn(bypassProxy(kubeconfig)),
	})
}

// takeDataDir removes master's own flag from kubectl's arguments.
func takeDataDir(args []string) (dir string, rest []string) {
	for i := 0; i < len(args); i++ {
		value, inline := strings.CutPrefix(args[i], "--data-dir=")
		switch {
		case args[i] == "--":
			return dir, append(rest, args[i:]...)
		case inline:
			dir = value
		case args[i] == "--data-dir" && i+1 < len(args):
			i++
			dir = args[i]
		default:
			rest = append(rest, args[i])
		}
	}
	return dir, rest
}

// clusterKubeconfig returns the path even with an error, so that kubectl never
// falls back to another cluster.
func clusterKubeconfig(dir datadir.Dir) (string, error) {
	metadata, err := dir.ReadMetadata()
	path := cmp.Or(metadata.Kubeconfig, dir.AdminKubeconfig())
	if err != nil {
		return path, err
	}
	if _, err := os.Stat(path); err != nil {
		return path, fmt.Errorf("there is no cluster in %s; run `master start`, or name its directory with --data-dir", dir)
	}
	return path, nil
}

func needsCluster(args []string) bool {
	return len(args) > 0 && !slices.ContainsFunc(args, func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return slices.Contains([]string{"--kubeconfig", "--server", "-h", "--help", "help", "options", "completion", "kustomize", "--client", "--dry-run"}, name)
	})
}

// ignoresKubeconfig reports whether a separate kubectl would have read another file than
// own, from the variable's value. Commands that read no kubeconfig ignore nothing.
func ignoresKubeconfig(variable, own string, args []string) bool {
	if end := slices.Index(args, "--"); end >= 0 {
		args = args[:end]
	}
	readsNone := len(args) == 0 || slices.Contains([]string{"help", "options", "completion", "kustomize", cobra.ShellCompRequestCmd}, args[0]) ||
		slices.ContainsFunc(args, func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return slices.Contains([]string{"--kubeconfig", "-h", "--help", "--client"}, name)
		})
	return !readsNone && !samePath(variable, own) &&
		slices.ContainsFunc(filepath.SplitList(variable), func(path string) bool { return path != "" && !samePath(path, own) })
}

// escapeFromPathList copes with a colon in a path, at which KUBECONFIG would be
// split, by naming the open file instead.
func escapeFromPathList(path string) string {
	if !strings.ContainsRune(path, os.PathListSeparator) {
		return path
	}
	descriptor, err := syscall.Open(path, syscall.O_RDONLY, 0)
	if err != nil {
		return path
	}
	return fmt.Sprintf("/dev/fd/%d", descriptor)
}
