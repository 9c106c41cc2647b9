package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/migration/split"
	"github.com/master/master/internal/process/control"
)

const splitTimeout = time.Minute

func (a *app) splitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "split COMPONENT --output DIR",
		Short: "Write all that a component needs to run in a unit of its own",
		Long: `Write a component's credentials, configuration and systemd unit, grant it its rights,
and print the remaining steps. The master must be running; it keeps the component
until you take it out of its configuration. Nothing is overwritten.`,
		Example: `  master split scheduler --output /etc/master/scheduler
  master split controllers --stock --output /etc/master/controllers`,
		Args: exactly("COMPONENT"),
	}
	var request split.Request
	flags := command.Flags()
	flags.StringVar(&request.Dir, "output", "", "a new or empty `directory`, from which the unit will run")
	flags.BoolVar(&request.Stock, "stock", false, "run upstream's kube-scheduler or kube-controller-manager instead of master")
	flags.IntVar(&request.StatusPort, "status-port", 0, "the unit's `port` for health and metrics (default: the stock port, or one a few above the master's)")
	flags.StringVar(&request.Program, "program", "", "the `path` of the program on the unit's host (default: this one, or with --stock one in /usr/local/bin)")
	_ = command.MarkFlagRequired("output") // fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		switch request.Component = args[0]; {
		case request.Dir == "":
			return usagef("--output is empty; name a directory")
		case request.StatusPort < 0 || request.StatusPort > 65535:
			return usagef("--status-port: want a port from 1 to 65535, not %d", request.StatusPort)
		case request.Program != "" && !filepath.IsAbs(request.Program):
			return usagef("--program: want an absolute path, not %q", request.Program)
		}
		if request.Dir, err = filepath.Abs(request.Dir); err != nil {
			return err
		}
		if err := bundle.CheckEmpty(request.Dir); err != nil {
			return err
		}
		encoded, err := json.Marshal(request)
		if err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(command.Context(), splitTimeout)
		defer cancel()
		result, err := control.Call[split.Result](ctx, a.client(), http.MethodPost, "/split?request="+url.QueryEscape(string(encoded)))
		if control.IsRefusal(err) {
			return usageError{err}
		} else if err != nil {
			return err
		}
		if err := result.Files.Write(request.Dir); err != nil {
			return err
		}
		_, err = fmt.Fprint(command.OutOrStdout(), result.Steps)
		return err
	}
	return command
}
