package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/master/master/internal/process/diagnose"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

func (a *app) diagnoseCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "diagnose",
		Short: "Check the host and the cluster, and say how to fix what is wrong",
		Long: `Check the configuration, disks, clocks, certificates, ports, components, Leases, webhooks
and APIServices, and print each finding with its remedy. It changes nothing, and also works
when master is stopped or hangs.

The exit code is 1 if it finds a problem, and 0 if it finds none, or only warnings.`,
		Example: `  master diagnose
  master diagnose --output report.tar.gz`,
		Args: exactly(),
	}
	output := command.Flags().String("output", "", "also write this new `file`, a .tar.gz for a bug report, without keys, tokens or Secrets")
	command.RunE = func(command *cobra.Command, _ []string) error {
		var archive string
		if command.Flags().Changed("output") {
			var err error
			if archive, err = checkArchivePath(*output); err != nil {
				return usageError{err}
			}
		}
		diagnosis, out := diagnose.Run(command.Context(), a.subject(command)), command.OutOrStdout()
		diagnosis.Print(out)
		if archive != "" {
			ctx, stop := untilSignal(command)
			defer stop()
			if err := saveArchive(ctx, diagnosis, archive, out); err != nil {
				return fmt.Errorf("cannot write the archive: %w", err)
			}
		}
		problems, warnings := diagnosis.Count(diagnose.Problem), diagnosis.Count(diagnose.Warning)
		if problems > 0 {
			return fmt.Errorf("found %s and %s", counted(problems, "problem"), counted(warnings, "warning"))
		}
		fmt.Fprintf(out, "\nFound no problem, and %s.\n", counted(warnings, "warning"))
		return nil
	}
	return command
}

func counted(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// subject describes this data directory's master, as far as its configuration allows.
func (a *app) subject(command *cobra.Command) diagnose.Subject {
	if packaged.isMeant(a.dir, a.isDirNamed()) {
		a.dir = packaged.dir
	}
	subject := diagnose.Subject{Dir: a.dir, Effective: config.Default()}
	source, err := a.source()
	if err != nil {
		subject.Unchecked = err
		return subject
	}
	subject.Source = source.String()
	subject.Config, subject.Mistakes = source.load()
	source.enter()
	usable := subject.Config
	if subject.Mistakes != nil {
		usable = nil // a setting that was not understood may be a port
	}
	if subject.Config != nil {
		_, err := a.validateHere(command, subject.Config)
		if err == nil {
			err = a.checkDirectory(subject.Config)
		}
		if _, isMistake := errors.AsType[usageError](err); isMistake || errors.Is(err, wiring.ErrInvalidConfig) {
			subject.Mistakes = errors.Join(subject.Mistakes, err)
		} else {
			subject.Unchecked = err
		}
	}
	last, _ := config.Load(a.dir.LastConfig()) // a split unit has none
	if start, _ := a.dir.LastStart(); start == nil && source.flags.file == "" && last != nil {
		usable, subject.Unchecked = nil, errors.New("no start is recorded; restart master, or run `master config validate --config FILE`")
	}
	for _, cfg := range []*config.Config{usable, last} {
		if cfg == nil {
			continue
		}
		if spec, err := wiring.Resolve(cfg, a.dir, a.extensions); err == nil {
			subject.Effective, subject.Ports = spec.Config, spec.OpenPorts()
			break
		}
	}
	return subject
}

// checkArchivePath returns the absolute path of a file that can be created.
func checkArchivePath(path string) (string, error) {
	switch path {
	case "", "-", "json", "yaml":
		return "", fmt.Errorf("--output takes the name of a file, such as report.tar.gz, not %q", path)
	}
	if _, err := os.Lstat(path); err == nil {
		return "", fmt.Errorf("%s exists; name a new file", path)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return "", fmt.Errorf("%w; name a file in a directory that exists", err)
	}
	return filepath.Abs(path)
}

func saveArchive(ctx context.Context, diagnosis *diagnose.Diagnosis, path string, out io.Writer) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	missing, err := diagnosis.WriteArchive(ctx, file)
	if err := errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	fmt.Fprintf(out, "\nWrote %s. It has names and addresses from your cluster, so read it before you share it.\n", printable(path))
	if len(missing) > 0 {
		fmt.Fprintf(out, "It lacks %s; its missing.txt says why.\n", strings.Join(missing, ", "))
	}
	return nil
}
