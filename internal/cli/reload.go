package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/process/reload"
)

func (a *app) reloadCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "reload",
		Short: "Apply the changed configuration, and wait until it is in force",
		Long: `Make the running master read its configuration and files again, and restart the components
whose settings have changed. If one of those then fails, master goes back to the previous settings.

The exit code is 0 if the change is in force, 1 if it failed and was undone, and 2 if it
was refused and nothing has changed. SIGHUP does the same reload, but cannot be waited for.`,
		Example: "  master reload && master wait",
		Args:    exactly(),
	}
	timeout := command.Flags().Duration("timeout", 30*time.Minute, "stop waiting after this long; the reload itself goes on")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *timeout <= 0 {
			return usagef("--timeout must be above zero")
		}
		ctx, cancel := context.WithTimeout(command.Context(), *timeout)
		defer cancel()
		result, err := control.Call[reload.Result](ctx, a.client(), http.MethodPost, "/reload")
		switch {
		case err != nil && ctx.Err() != nil:
			return fmt.Errorf("the reload has not ended after %s; `master status` will show its outcome", *timeout)
		case errors.Is(err, control.ErrUnknownRoute):
			return fmt.Errorf("%w; restart it, or send it SIGHUP", err)
		case err != nil:
			return err
		}
		for _, note := range result.Notes {
			fmt.Fprintln(command.ErrOrStderr(), "Note:", printable(note))
		}
		switch result.Outcome {
		case reload.Refused:
			return usagef("the reload was refused, and nothing has changed: %s", printable(result.Error))
		case reload.Undone:
			return fmt.Errorf("the reload failed and was undone: %s\n%s", printable(result.Error), reload.UndoneAdvice)
		}
		fmt.Fprintln(command.OutOrStdout(), describeReload(result))
		return nil
	}
	return command
}

func describeReload(result reload.Result) string {
	text := "Reloaded."
	if len(result.Started) > 0 {
		text += " Started with new settings: " + strings.Join(result.Started, ", ") + "."
	}
	if len(result.Stopped) > 0 {
		text += " Stopped: " + strings.Join(result.Stopped, ", ") + "."
	}
	if len(result.Started)+len(result.Stopped) == 0 {
		text += " No component had to restart."
	}
	return text
}
