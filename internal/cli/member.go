package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/wiring"
)

func (a *app) memberCommand() *cobra.Command {
	return group("member", "Grow to several masters, or go back to one", "  master member invite --output join.yaml",
		a.memberInviteCommand(), a.memberListCommand(), a.memberRemoveCommand(), a.memberRecoverCommand())
}

func (a *app) memberInviteCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "invite",
		Short: "Write a file with which one more master can join",
		Long: `Write a join file for "master start --join". It holds a token and this cluster's CA
certificate, and no key. The token is good for one join, until it expires or this
master restarts. Until then it is worth the whole cluster, so guard it.`,
		Example: `  master member invite --output join.yaml
  master start --join join.yaml --bind-address 0.0.0.0    # on the other host`,
		Args: exactly(),
	}
	output := command.Flags().String("output", "", "the `file` to write (default: standard output)")
	validity := command.Flags().Duration("valid-for", 15*time.Minute, "how long it can be used, up to 24h")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *validity <= 0 || *validity > membership.MaxValidity {
			return usagef("--valid-for must be above zero and at most 24h")
		}
		if info, err := os.Stat(*output); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
			if _, err := membership.ReadInvitation(*output); err != nil {
				return usagef("%s exists and is not a join file; name another file", *output)
			}
		}
		invitation, err := control.Call[membership.Invitation](command.Context(), a.client(), http.MethodPost, "/member/invite?validFor="+url.QueryEscape(validity.String()))
		if err != nil {
			return err
		}
		if wiring.IsLoopbackURL(invitation.Server) {
			fmt.Fprintf(command.ErrOrStderr(), "Note: this master's address, %s, works on this host only. For others, start it with --bind-address.\n", invitation.Server)
		}
		text, err := yaml.Marshal(invitation)
		if err != nil {
			return err
		}
		if *output == "" {
			_, err = command.OutOrStdout().Write(text)
			return err
		}
		if err := atomicfile.Write(*output, text); err != nil {
			return err
		}
		fmt.Fprintf(command.OutOrStdout(), "Wrote %s, good for one `master start --join` until %s.\n", *output, invitation.Expires.Format(time.RFC3339))
		return nil
	}
	return command
}

// connectMembers connects to the process's etcd. If etcd is not running, it fails
// immediately with the reason.
func (a *app) connectMembers(ctx context.Context) (*membership.Cluster, error) {
	report, err := a.client().Status(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(report.Components, func(status supervisor.Status) bool { return status.Name == etcd.Name })
	if i < 0 {
		return nil, fmt.Errorf("the process in %s runs no etcd; ask a master that has an embedded one, or use etcdctl for an external one", a.dir)
	}
	if status := report.Components[i]; status.State == supervisor.Waiting || status.State == supervisor.Backoff {
		return nil, fmt.Errorf("%s is not running; ask another master, or if the others are lost for good, see `master member recover --help`", describe(status))
	}
	return membership.Connect(a.dir)
}

func (a *app) memberListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "Show the masters, and which of them answer",
		Example: "  master member list -o json",
		Args:    exactly(),
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, err := a.connectMembers(command.Context())
		if err != nil {
			return err
		}
		defer cluster.Close()
		members, err := cluster.Members(command.Context())
		if err != nil {
			return err
		}
		return printAs(command.OutOrStdout(), *format, members, printMembers)
	}
	return command
}

func printMembers(out io.Writer, members membership.Members) {
	fmt.Fprintln(out, "NAME\tID\tROLE\tSTATE\tPEER")
	for _, member := range members {
		role, state := "voter", "unreachable"
		if member.Learner {
			role = "learner"
		}
		if member.Self {
			state = "self"
		} else if member.Reachable {
			state = "reachable"
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", cell(member.Name), member.ID, role, state, cell(member.PeerURL))
	}
}

func (a *app) memberRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "remove MEMBER",
		Short: "Remove a master from the cluster, unless that would break the quorum",
		Long: `Remove a master by its name or ID. If it is running, it stops. Its data directory
still holds the cluster's keys and data, so wipe it.`,
		Example: "  master member remove host-3",
		Args:    exactly("MEMBER"),
		RunE: func(command *cobra.Command, args []string) error {
			cluster, err := a.connectMembers(command.Context())
			if err != nil {
				return err
			}
			defer cluster.Close()
			remaining, err := cluster.Remove(command.Context(), args[0])
			if err != nil {
				return err
			}
			fmt.Fprintf(command.OutOrStdout(), "Removed %s.\n", args[0])
			if voters, _ := remaining.Votes(); voters == 2 {
				fmt.Fprintln(command.ErrOrStderr(), "Warning: two masters are left, and the loss of either stops the cluster. Add a third, or remove another.")
			}
			return nil
		},
	}
}

func (a *app) memberRecoverCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "recover",
		Short: "Make this stopped master a single one, when the quorum is lost for good",
		Long: `Save a snapshot of this master's copy of the data, and restore it as a single master.
Use it only when most of the masters are gone for good. Writes that had not reached
this one are lost.`,
		Example: "  master member recover && master start",
		Args:    exactly(),
		RunE: func(command *cobra.Command, _ []string) error {
			ctx, stop := untilSignal(command)
			defer stop()
			if _, err := a.clusterKeys(); err != nil {
				return err
			}
			lock, err := a.lockStopped()
			if err != nil {
				return err
			}
			defer lock.Release()
			saved, err := a.saveSurvivor(ctx)
			if err != nil {
				return err
			}
			if err := a.restore(ctx, command, lock, saved.File, saved.Key); err != nil {
				return err
			}
			fmt.Fprintln(command.ErrOrStderr(), "Warning: the cluster's last writes may be missing, if they had not reached this master.")
			return nil
		},
	}
}

func (a *app) saveSurvivor(ctx context.Context) (saved snapshot.Saved, err error) {
	metadata, err := a.dir.ReadMetadata()
	if err != nil {
		return saved, err
	}
	if !metadata.Membership.Clustered {
		return saved, fmt.Errorf("the master in %s is a single one already; start it", a.dir)
	}
	if err := membership.CheckLost(ctx, a.dir, metadata.Membership); err != nil {
		return saved, err
	}
	options := snapshot.Options{Reason: snapshot.BeforeRecover, Recipients: metadata.SnapshotRecipients}
	saved, err = snapshot.NewStore(a.dir, metadata.Snapshots).Save(ctx, options)
	if err != nil && metadata.Snapshots != "" {
		// Fall back to the default directory, because the same outage may have made the
		// configured one unavailable.
		saved, err = snapshot.NewStore(a.dir, "").Save(ctx, options)
	}
	return saved, err
}
