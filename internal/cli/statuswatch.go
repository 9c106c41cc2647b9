package cli

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
)

const (
	watchInterval       = 250 * time.Millisecond
	watchLeasesInterval = 5 * time.Second
	// clearScreen moves a terminal's cursor to the top and erases what is below.
	clearScreen = "\x1b[H\x1b[J"
)

// watchStatus redraws the table on a terminal. Elsewhere, and as JSON or YAML,
// it appends a report whenever something has changed.
func (a *app) watchStatus(command *cobra.Command, format outputFormat) error {
	ctx, stop := untilSignal(command)
	defer stop()
	out := command.OutOrStdout()
	redraws := format == "" && printers.IsTerminal(out)
	var (
		last         control.Report
		lastFrame    string
		leasesReadAt time.Time
	)
	err := wait.PollUntilContextCancel(ctx, watchInterval, true, func(ctx context.Context) (bool, error) {
		fetch := a.client().Status
		if time.Since(leasesReadAt) > watchLeasesInterval {
			fetch, leasesReadAt = a.client().FreshStatus, time.Now()
		}
		report, err := fetch(ctx)
		for i := range report.Leaders {
			report.Leaders[i].RenewTime = time.Time{} // a renewal is not a change worth printing
		}
		if ctx.Err() != nil {
			return true, nil
		} else if err != nil {
			report = control.Report{Components: []supervisor.Status{}, Problems: []string{err.Error()}}
		}
		var frame bytes.Buffer
		if err := printAs(&frame, format, report, printReport); err != nil {
			return false, err
		}
		switch {
		case redraws && frame.String() != lastFrame:
			_, err = fmt.Fprint(out, clearScreen, &frame)
		case !redraws && !reflect.DeepEqual(report, last):
			_, err = fmt.Fprint(out, separator(format), &frame)
		default:
			err = nil
		}
		last, lastFrame = report, frame.String()
		return false, err
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// separator goes before each report in a stream of them.
func separator(format outputFormat) string {
	switch format {
	case "json":
		return ""
	case "yaml":
		return "---\n"
	default:
		return "--- " + time.Now().Format(time.DateTime) + "\n"
	}
}
