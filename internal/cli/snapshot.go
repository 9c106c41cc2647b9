package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
)

func (a *app) snapshotCommand() *cobra.Command {
	return group("snapshot", "Save the whole cluster in one file, or restore it", "  master snapshot save cluster.tar.gz",
		a.snapshotSaveCommand(), a.snapshotListCommand(), a.snapshotRestoreCommand())
}

// untilSignal lets a long command clear up its partial files when interrupted.
func untilSignal(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
}

func (a *app) snapshotSaveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "save FILE",
		Short: "Save the datastore, the keys and the configuration",
		Long: `Save the datastore, the keys, the configuration and the files that it refers to, of a
running or a stopped master. Whoever has the file owns the cluster, so guard it.`,
		Example: "  master snapshot save /backup/cluster.tar.gz",
		Args:    exactly("FILE"),
		RunE: func(command *cobra.Command, args []string) error {
			if args[0] == "" || args[0] == "-" {
				return usagef("FILE must name a file, since it is read back to verify it")
			}
			ctx, stop := untilSignal(command)
			defer stop()
			manifest, err := snapshot.Save(ctx, a.dir, args[0], snapshot.Manual, 0)
			if err != nil {
				return err
			}
			printOmitted(command.ErrOrStderr(), manifest)
			fmt.Fprintf(command.OutOrStdout(), "Saved and verified %s, at revision %d.\n", args[0], manifest.Revision)
			return nil
		},
	}
}

func printOmitted(out io.Writer, manifest snapshot.Manifest) {
	for _, omitted := range manifest.Omitted {
		fmt.Fprintln(out, "Warning: not in the snapshot:", cell(omitted))
	}
}

func (a *app) snapshotListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "Show the snapshots in the snapshot directory, oldest first",
		Example: "  master snapshot list -o json",
		Args:    exactly(),
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		// A rollback needs this list even when the metadata is damaged or was written by a newer master.
		metadata, unreadable := a.dir.ReadMetadata()
		entries, err := snapshot.NewStore(a.dir, metadata.Snapshots).List(command.Context())
		switch {
		case err != nil || len(entries) == 0 && unreadable != nil:
			return errors.Join(unreadable, err)
		case len(entries) == 0 && metadata.Format == 0:
			return fmt.Errorf("no master has run in %s; name its directory with --data-dir", a.dir)
		}
		return printAs(command.OutOrStdout(), *format, entries, printSnapshots)
	}
	return command
}

func printSnapshots(out io.Writer, entries []snapshot.Entry) {
	fmt.Fprintln(out, "CREATED\tREASON\tKUBERNETES\tSIZE\tFILE")
	for _, entry := range entries {
		created := entry.Created.UTC().Format(time.RFC3339)
		if entry.Error != "" {
			created = "unreadable"
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%s\t%s\n", created, cell(string(entry.Reason)), cell(entry.KubernetesVersion), datadir.Bytes(entry.Size), cell(entry.File))
	}
}

func (a *app) snapshotRestoreCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a snapshot this directory's cluster",
		Long: `Verify a snapshot and make it the cluster of a single master in the data directory,
which may be new, and on any host. The master must be stopped. What the directory
held is kept in displaced/. Clients that were watching will list again.`,
		Example: "  master snapshot restore /backup/cluster.tar.gz",
		Args:    exactly("FILE"),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, stop := untilSignal(command)
			defer stop()
			manifest, err := snapshot.Verify(ctx, args[0])
			if err != nil {
				return err
			}
			if _, err := datadir.CheckUpgrade(manifest.KubernetesVersion, version.Kubernetes()); err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			lock, err := a.lockStopped()
			if err != nil {
				return err
			}
			defer lock.Release()
			return a.restore(ctx, command, lock, args[0])
		},
	}
}

func (a *app) lockStopped() (*datadir.Lock, error) {
	lock, err := a.dir.LockAsOwner()
	if errors.Is(err, datadir.ErrInUse) {
		return nil, fmt.Errorf("a master is running, so nothing was changed: %w", err)
	}
	return lock, err
}

func (a *app) restore(ctx context.Context, command *cobra.Command, lock *datadir.Lock, file string) error {
	before, _ := a.dir.ReadMetadata() // damage to it may be the reason for the restore
	restored, err := snapshot.Restore(ctx, lock, a.dir, file)
	if err != nil {
		return err
	}
	out := command.OutOrStdout()
	printOmitted(command.ErrOrStderr(), restored.Manifest)
	fmt.Fprintf(out, "Restored the cluster as it was at %s.\n", restored.Manifest.Created.UTC().Format(time.RFC3339))
	if restored.Displaced != "" {
		fmt.Fprintf(out, "What the directory held is kept in %s.\n", restored.Displaced)
	}
	if before.Membership.Clustered {
		fmt.Fprintln(out, "This is now a single master. The others hold a separate cluster: keep them stopped, and join them afresh with empty data directories.")
	}
	start := []string{os.Args[0], "start", "--data-dir", string(a.dir)}
	if restored.Config != "" {
		start = append(start, "--config", restored.Config)
	}
	fmt.Fprintf(out, "Start it as before, or with the snapshot's own configuration:\n\n  %s\n", shell.Join(start...))
	return nil
}
