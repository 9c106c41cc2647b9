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
	"github.com/master/master/internal/telemetry/leaders"
)

// pastFailureShownFor is how long the table mentions a failure after which the component has gone on.
const pastFailureShownFor = time.Hour

func (a *app) statusCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "status",
		Short: "Show each component's state, Lease and last error",
		Long: `Show each component's state, Lease and last error. The scheduler and the controllers
are shown wherever they run, with a warning if nobody leads them.`,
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
		report, err := a.client().FreshStatus(command.Context())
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
		fmt.Fprintf(out, "%s\t%s\t%s\t%d\t%s\t%s\n", status.Name, status.State, duration.HumanDuration(time.Since(status.Since)),
			status.Restarts, nextRetry(status), leaseColumns(status.Lease))
		if note := explain(status, pastFailureShownFor); note != "" {
			notes = append(notes, status.Name+": "+note)
		}
	}
	for _, leader := range report.Leaders {
		_, own := supervisor.Find(report.Components, leader.Component)
		if !own {
			fmt.Fprintf(out, "%s\t%s\t-\t-\t-\t%s\n", leader.Component, leader.State, leaseColumns(leader.Lease))
		}
		switch {
		case leader.State == leaders.NoLeader || leader.State == leaders.Stalled:
			notes = append(notes, "Warning: "+leader.Component+": "+leader.Detail)
		case !own && leader.Detail != "":
			notes = append(notes, leader.Component+": "+leader.Detail)
		}
	}
	for _, note := range append(notes, report.Problems...) {
		fmt.Fprintf(out, "\n%s\n", strings.ReplaceAll(printable(note), "\n", "\n  "))
	}
}

func leaseColumns(lease *supervisor.Lease) string {
	if lease == nil {
		return "-\t-"
	}
	return lease.Namespace + "/" + lease.Name + "\t" + printable(cmp.Or(lease.Holder, "-"))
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

// explain says what there is to know beyond a component's state. Only in Backoff is the
// last error current. Otherwise it is shown as past, and only up to maxAge.
func explain(status supervisor.Status, maxAge time.Duration) string {
	switch {
	case status.State == supervisor.Backoff:
		return status.LastError
	case status.Detail != "":
		return status.Detail
	case status.LastError != "" && time.Since(status.LastErrorTime) < maxAge:
		return fmt.Sprintf("an earlier attempt failed %s ago: %s", duration.HumanDuration(time.Since(status.LastErrorTime)), status.LastError)
	default:
		return ""
	}
}
