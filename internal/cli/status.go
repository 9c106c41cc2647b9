package cli

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
)

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each component's state, Lease and last error",
		Example: `  master status
  master status --watch
  master status -o json`,
		Args: exactly(),
	}
	format := addOutputFlag(command)
	watch := command.Flags().BoolP("watch", "w", false, "keep showing it until interrupted, even while master is down")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *watch {
			return a.watchStatus(command, *format)
		}
		report, err := a.client().Status(command.Context())
		if err != nil {
			return err
		}
		return printAs(command.OutOrStdout(), *format, report, printReport)
	}
	return command
}

func printReport(out io.Writer, report control.Report) {
	fmt.Fprintln(out, "COMPONENT\tSTATE\tFOR\tRESTARTS\tNEXT RETRY\tLEASE\tHOLDER")
	var notes []string
	for _, status := range report.Components {
		lease, holder := "-", "-"
		if status.Lease != nil {
			lease, holder = status.Lease.Namespace+"/"+status.Lease.Name, cmp.Or(status.Lease.Holder, "-")
		}
		fmt.Fprintf(out, "%s\t%s\t%s\t%d\t%s\t%s\t%s\n", status.Name, status.State, duration.HumanDuration(time.Since(status.Since)),
			status.Restarts, nextRetry(status), lease, printable(holder))
		if note := explain(status); note != "" {
			notes = append(notes, status.Name+": "+note)
		}
	}
	for _, note := range append(notes, report.Problems...) {
		fmt.Fprintf(out, "\n%s\n", strings.ReplaceAll(printable(note), "\n", "\n  "))
	}
}

func nextRetry(status supervisor.Status) string {
	if status.NextRetry.IsZero() {
		return "-"
	}
	return fmt.Sprintf("%s (in %s)", status.NextRetry.Local().Format(time.TimeOnly), max(0, time.Until(status.NextRetry)).Round(time.Second))
}

// printable replaces control characters, so that text from the cluster cannot control
// the terminal or break the columns.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if r != '\n' && unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// explain says what there is to know beyond a component's state.
func explain(status supervisor.Status) string {
	switch {
	case status.State == supervisor.Backoff:
		return status.LastError
	case status.Detail != "":
		return status.Detail
	case status.LastError != "":
		return "last failure: " + status.LastError
	default:
		return ""
	}
}
