package cli

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/telemetry/logging"
)

func (a *app) logLevelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "log-level [N]",
		Short: "Change the running master's log verbosity, or print it",
		Long: `Change the running master's verbosity to N, from 0 to 7, as "master start -v N" sets it.
Nothing restarts, and the configuration file is not changed. The level lasts until master
restarts, or until a reload changes logging.verbosity. Without N, print the level.`,
		Example: `  master log-level 4
  master log-level 0`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			method, path := http.MethodGet, "/log-level"
			if len(args) > 0 {
				if _, err := logging.ParseVerbosity(args[0]); err != nil {
					return usageError{err}
				}
				method, path = http.MethodPost, path+"?level="+url.QueryEscape(args[0])
			}
			verbosity, err := control.Call[logging.Verbosity](command.Context(), a.client(), method, path)
			switch out := command.OutOrStdout(); {
			case errors.Is(err, control.ErrUnknownRoute):
				return fmt.Errorf("%w; restart it", err)
			case err != nil:
				return err
			case len(args) == 0:
				fmt.Fprintln(out, verbosity.Level)
			case verbosity.Level == verbosity.Configured:
				fmt.Fprintf(out, "The log level is %d, as configured.\n", verbosity.Level)
			default:
				fmt.Fprintf(out, "The log level is %d. A restart, or `master log-level %d`, returns to the configured level.\n", verbosity.Level, verbosity.Configured)
			}
			return nil
		},
	}
}
