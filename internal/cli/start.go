package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/cli/signals"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/process"
	"github.com/master/master/pkg/config"
)

func (a *app) startCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "start [COMPONENT...]",
		Short: "Run the control plane, or the named components of it",
		Long: `Run the control plane until SIGINT or SIGTERM. "master reload" applies a changed configuration.

Without names it runs etcd, apiserver, controllers and scheduler.
"api" is short for "etcd apiserver".`,
		Example: `  master start --simulated-nodes 3
  master start --config master.yaml --bind-address 0.0.0.0
  master start scheduler --kubeconfig scheduler.kubeconfig`,
	}
	flags := addConfigFlags(command.Flags())
	command.RunE = func(command *cobra.Command, components []string) error {
		// A closed log pipe, as after Ctrl-C on `master start | tee`, must not cut the shutdown short.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		ctx, stop := context.WithCancel(command.Context())
		var watching sync.WaitGroup
		defer watching.Wait()
		defer stop()
		watching.Go(func() {
			select {
			case <-signals.Stop:
				stop()
			case <-ctx.Done():
			}
		})
		var trial atomic.Bool
		err := process.Run(ctx, process.Options{
			Dir: a.dir, Extensions: a.extensions, Reload: signals.Hangup, Log: os.Stderr, OwnsStreams: true,
			Config: func() (*config.Config, error) {
				cfg, err := flags.load(components)
				trial.Store(err == nil && cfg.SimulatedNodes.Count > 0 && cfg.Logging.Format == "text")
				return cfg, err
			},
			OnClaim: func(log *slog.Logger) { a.recordStart(log, flags) },
			OnReady: func() {
				if trial.Load() {
					a.suggestTrial(command.OutOrStdout())
				}
			},
		})
		if err != nil {
			a.recordFailure(err)
		}
		return err
	}
	return command
}

// suggestTrial tells someone who runs simulated nodes what to type next.
func (a *app) suggestTrial(out io.Writer) {
	fmt.Fprintf(out, `
The control plane is ready. In another terminal:

  export MASTER_DATA_DIR=%[1]s
  %[2]s kubectl create deployment web --image=nginx --replicas=3
  %[2]s kubectl get pods -o wide
  %[2]s status

Ctrl-C stops it, and the next start finds everything as it was.

`, shell.Join(string(a.dir)), shell.Join(os.Args[0]))
}
