package cli

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
)

func (a *app) restartCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "restart COMPONENT",
		Short:   "Restart one component, and wait until it is ready",
		Long:    "Restart one component, which reads its files again. The others keep running.",
		Example: "  master restart scheduler",
		Args:    exactly("COMPONENT"),
	}
	timeout := command.Flags().Duration("timeout", 2*time.Minute, "stop waiting after this long")
	command.RunE = func(command *cobra.Command, args []string) error {
		name := args[0]
		before, err := a.client().Restart(command.Context(), name)
		if control.IsRefusal(err) {
			return usageError{err}
		} else if err != nil {
			return err
		}
		return a.waitUntil(command.Context(), command.ErrOrStderr(), *timeout, func(report control.Report) ([]string, error) {
			i := slices.IndexFunc(report.Components, func(status supervisor.Status) bool { return status.Name == name })
			if i < 0 {
				return nil, fmt.Errorf("%s has been removed from the process", name)
			}
			switch status := report.Components[i]; {
			case status.Restarts > before.Restarts && status.State == supervisor.Backoff:
				return nil, fmt.Errorf("%s failed to start and will be retried: %s", name, status.LastError)
			case status.Restarts > before.Restarts && status.State.Ready():
				fmt.Fprintf(command.OutOrStdout(), "%s restarted and is %s\n", name, status.State)
				return nil, nil
			default:
				return []string{describe(status)}, nil
			}
		})
	}
	return command
}
