package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/files/shell"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
)

func (a *app) snapshotCommand() *cobra.Command {
	return group("snapshot", "Save the whole cluster in one file, or restore it", "  master snapshot save cluster.tar.gz",
		a.snapshotSaveCommand(), a.snapshotListCommand(), snapshotVerifyCommand(), a.snapshotRestoreCommand())
}

// untilSignal lets a long command clear up its partial files when interrupted.
func untilSignal(command *cobra.Command) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
}

func (a *app) snapshotSaveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "save FILE",
		Short: "Save the datastore, the keys and the configuration",
		Long: `Save the datastore, the keys, the configuration and the files that it refers to, of a
running or a stopped master. Whoever can read the file owns the cluster, so guard it, or
have it encrypted with snapshots.recipients or --recipient.`,
		Example: `  master snapshot save /backup/cluster.tar.gz
  master snapshot save --recipient age1... /backup/cluster.tar.gz.age`,
		Args: exactly("FILE"),
	}
	given := command.Flags().StringArray("recipient", nil, "encrypt to this age public `key`, instead of snapshots.recipients; may be repeated")
	unencrypted := command.Flags().Bool("unencrypted", false, "do not encrypt, even if snapshots.recipients is set")
	command.RunE = func(command *cobra.Command, args []string) error {
		if args[0] == "" || args[0] == "-" {
			return usagef("FILE must name a file, since it is read back to verify it")
		}
		recipients, err := a.chooseRecipients(*given, *unencrypted)
		if err != nil {
			return err
		}
		if len(recipients) == 0 && strings.HasSuffix(args[0], snapshot.EncryptedExtension) {
			return usagef("%s would not be encrypted, despite its name; give --recipient, or name another file", args[0])
		}
		ctx, stop := untilSignal(command)
		defer stop()
		saved, err := snapshot.Save(ctx, a.dir, args[0], snapshot.Options{Reason: snapshot.Manual, Recipients: recipients})
		if err != nil {
			return err
		}
		printOmitted(command.ErrOrStderr(), saved.Manifest)
		fmt.Fprintf(command.OutOrStdout(), "Saved and verified %s, at revision %d.\n", args[0], saved.Revision)
		if len(recipients) > 0 {
			fmt.Fprintln(command.OutOrStdout(), "It is encrypted, so a restore needs --identity with the private key of one of its recipients.")
		}
		return nil
	}
	return command
}

// chooseRecipients returns the given recipients, or else those with which master last ran.
func (a *app) chooseRecipients(given []string, unencrypted bool) ([]string, error) {
	if _, err := agefile.ParseRecipients(given); err != nil {
		return nil, usagef("--recipient: %w", err)
	}
	if unencrypted && len(given) > 0 {
		return nil, usagef("--recipient and --unencrypted contradict each other; leave one out")
	} else if unencrypted || len(given) > 0 {
		return given, nil
	}
	metadata, err := a.dir.ReadMetadata()
	return metadata.SnapshotRecipients, err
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

// verifiedRun is the work of a command whose argument is a snapshot that has been verified.
type verifiedRun func(ctx context.Context, file string, identities agefile.Identities, manifest snapshot.Manifest) error

// verifyAndRun makes a command verify the snapshot in its argument, and then call run.
func verifyAndRun(command *cobra.Command, run verifiedRun) *cobra.Command {
	files := command.Flags().StringArray("identity", nil, "the `file` with the age private key that opens an encrypted snapshot; may be repeated")
	command.Args = exactly("FILE")
	command.RunE = func(command *cobra.Command, args []string) error {
		identities, err := agefile.ReadIdentities(*files)
		if err != nil {
			return usagef("--identity: %w", err)
		}
		ctx, stop := untilSignal(command)
		defer stop()
		manifest, err := snapshot.Verify(ctx, args[0], identities)
		if err != nil {
			return err
		}
		return run(ctx, args[0], identities, manifest)
	}
	return command
}

func snapshotVerifyCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "verify FILE",
		Short:   "Check that a snapshot is whole, and that an identity opens it",
		Long:    "Read a snapshot to its end, and compare its checksums. This writes nothing, and needs no data directory.",
		Example: "  master snapshot verify --identity identity.txt /backup/cluster.tar.gz.age",
	}
	return verifyAndRun(command, func(_ context.Context, file string, _ agefile.Identities, manifest snapshot.Manifest) error {
		printOmitted(command.ErrOrStderr(), manifest)
		fmt.Fprintf(command.OutOrStdout(), "%s is whole. It holds the cluster as it was at %s.\n", file, manifest.Created.UTC().Format(time.RFC3339))
		return nil
	})
}

func (a *app) snapshotRestoreCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make a snapshot this directory's cluster",
		Long: `Verify a snapshot and make it the cluster of a single master in the data directory,
which may be new, and on any host. The master must be stopped. What the directory
held is kept in displaced/. Clients that were watching will list again.`,
		Example: `  master snapshot restore /backup/cluster.tar.gz
  master snapshot restore --identity identity.txt /backup/cluster.tar.gz.age`,
	}
	return verifyAndRun(command, func(ctx context.Context, file string, identities agefile.Identities, manifest snapshot.Manifest) error {
		if _, err := datadir.CheckUpgrade(manifest.KubernetesVersion, version.Kubernetes()); err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		lock, err := a.lockStopped()
		if err != nil {
			return err
		}
		defer lock.Release()
		return a.restore(ctx, command, lock, file, identities)
	})
}

func (a *app) lockStopped() (*datadir.Lock, error) {
	lock, err := a.dir.LockAsOwner()
	if errors.Is(err, datadir.ErrInUse) {
		return nil, fmt.Errorf("a master is running, so nothing was changed: %w", err)
	}
	return lock, err
}

func (a *app) restore(ctx context.Context, command *cobra.Command, lock *datadir.Lock, file string, identities agefile.Identities) error {
	before, _ := a.dir.ReadMetadata() // damage to it may be the reason for the restore
	restored, err := snapshot.Restore(ctx, lock, a.dir, file, identities)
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
	if restored.Config != "" && a.dir == packaged.dir && exists(packaged.file) {
		fmt.Fprintf(out, packagedRestoreSteps, restored.Config, packaged.file)
		return nil
	}
	start := []string{os.Args[0], "start", "--data-dir", string(a.dir)}
	if restored.Config != "" {
		start = append(start, "--config", restored.Config)
	}
	fmt.Fprintf(out, "Start it as before, or with the snapshot's own configuration:\n\n  %s\n", shell.Join(start...))
	return nil
}

const packagedRestoreSteps = `On a fresh host, first take over the snapshot's configuration, and edit the old host's addresses and split units out of it:

  cp %s %s

Then start the service:

  systemctl enable --now master
`
