package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/migration/split"
	"github.com/master/master/internal/process/control"
)

// splitTimeout has room for the snapshot that is taken before etcd gains a member.
const splitTimeout = 10 * time.Minute

var userName = regexp.MustCompile(`^\w[\w.-]*$`)

func (a *app) splitCommand() *cobra.Command {
	var request split.Request
	command := &cobra.Command{
		Use:   "split COMPONENT --output DIR",
		Short: "Write all that a component needs to run in a unit of its own",
		Long: `Write a component's credentials, configuration and systemd unit, grant it its rights,
and print the remaining steps. The master must be running; it keeps the component
until you take it out of its configuration. Nothing is overwritten.

With --all, write the units of etcd, apiserver, controllers and scheduler.`,
		Example: `  master split scheduler --output /etc/master/scheduler
  master split etcd --address 192.0.2.7 --output /var/lib/master-etcd
  master split --all --stock --output /var/lib/control-plane`,
		Args: func(command *cobra.Command, args []string) error {
			if request.All {
				return exactly()(command, args)
			}
			return exactly("COMPONENT")(command, args)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Dir, "output", "", "a new or empty `directory`, from which the unit will run")
	flags.BoolVar(&request.Stock, "stock", false, "run upstream's program instead of master")
	flags.BoolVar(&request.All, "all", false, "write a unit for each component that has a stock program; with --stock, the cluster then needs no master")
	flags.StringVar(&request.Address, "address", "", "the `IP` of the host on which etcd or apiserver will run (default: the master's)")
	flags.IntVar(&request.Port, "port", 0, "the `port` on which etcd or apiserver will serve; etcd also takes the next one (default: the usual one, or one that is free beside the master)")
	flags.IntVar(&request.StatusPort, "status-port", 0, "the unit's `port` for health and metrics (default: the stock port, or one a little above the master's)")
	flags.StringVar(&request.Program, "program", "", "the `path` of the program on the unit's host, or with --all --stock the programs' directory (default: this one, or with --stock one in /usr/local/bin)")
	flags.StringVar(&request.User, "user", "", "an existing `user` to run the unit as (default: one of its own, which systemd creates)")
	_ = command.MarkFlagRequired("output") // fails only for an unknown flag
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if !request.All {
			request.Component = args[0]
		}
		if err := checkSplitRequest(request); err != nil {
			return err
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
		if err := writeUnits(request, result.Files); err != nil {
			return fmt.Errorf("%w; the master has recorded the unit, so run `master retire` for it before you split again", err)
		}
		_, err = fmt.Fprint(command.OutOrStdout(), result.Steps)
		return err
	}
	return command
}

func checkSplitRequest(request split.Request) error {
	switch {
	case request.Dir == "":
		return usagef("--output is empty; name a directory")
	case request.StatusPort < 0 || request.StatusPort > 65535:
		return usagef("--status-port: want a port from 1 to 65535, not %d", request.StatusPort)
	case request.Port < 0 || request.Port > 65534:
		return usagef("--port: want a port from 1 to 65534, not %d", request.Port)
	case request.All && (request.Port != 0 || request.StatusPort != 0):
		return usagef("--port and --status-port are for one unit; leave them out, or split the components one by one")
	case request.Program != "" && !filepath.IsAbs(request.Program):
		return usagef("--program: want an absolute path, not %q", request.Program)
	case request.User != "" && !userName.MatchString(request.User):
		return usagef("--user: want the name of a user, not %q", request.User)
	}
	return nil
}

func writeUnits(request split.Request, files bundle.Files) error {
	if err := files.Write(request.Dir); err != nil || !request.All {
		return err
	}
	return os.Chmod(request.Dir, 0o755) // each unit's user passes through it
}
