package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/migration/split"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
)

func (a *app) retireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retire UNIT",
		Short: "Remove a split unit's rights, keys and records, once it has been stopped",
		Long: `Take away what "master split" gave a unit: its rights in the cluster, its place in etcd, the
records of its certificates and, if it is on this host, its keys and data. UNIT is its directory
or its name. The master must be running, and the unit must be stopped.

Kubernetes cannot revoke a certificate, so a copy of the unit's keys stays valid until it expires.`,
		Example: "  master retire /etc/master/scheduler",
		Args:    exactly("UNIT"),
		RunE: func(command *cobra.Command, args []string) error {
			unit, local, err := units.Store(a.dir.PKI()).Find(args[0])
			if err != nil {
				return usageError{err}
			}
			if pid := cmp.Or(units.RunningFrom(local), units.RunningFrom(unit.Dir)); pid != 0 {
				return usagef("the unit still runs, as process %d; first run `%s`", pid, shell.Join("systemctl", "disable", "--now", unit.Service))
			}
			ctx, cancel := context.WithTimeout(command.Context(), splitTimeout)
			defer cancel()
			retired, err := control.Call[split.Retired](ctx, a.client(), http.MethodPost, "/retire?unit="+url.QueryEscape(unit.Name))
			if control.IsRefusal(err) {
				return usageError{err}
			} else if err != nil {
				return err
			}
			notes, err := wipeUnit(unit, local)
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Retired %s.\n", printable(unit.Name))
			for _, note := range append(retired.Notes, notes...) {
				fmt.Fprintln(command.OutOrStdout(), printable(note))
			}
			return nil
		},
	}
}

// wipeUnit deletes the unit's files if local names their directory, and returns what is left to do.
func wipeUnit(unit units.Unit, local string) (notes []string, err error) {
	if local == "" {
		return []string{"Its directory is not on this host. Delete it on the unit's host, because it holds keys: " + unit.String()}, nil
	}
	// Wipe follows no link out of the unit's directory.
	etcdDisk, _ := os.Readlink(datadir.Dir(filepath.Join(local, units.DataDir)).Etcd()) // most units have none
	left, err := unit.Wipe(local)
	if err != nil {
		return nil, fmt.Errorf("the unit is retired, but its keys are still on disk: %w; delete %s yourself", err, local)
	}
	notes = []string{"Its keys in " + local + " are deleted. If you copied that directory to another host, delete it there too."}
	if etcdDisk != "" {
		notes = append(notes, "Its etcd/ was a link to "+etcdDisk+", which still holds the cluster's data. Delete that too.")
	}
	if len(left) > 0 {
		notes = append(notes, local+" still holds "+strings.Join(left, ", ")+".")
	}
	return notes, nil
}
