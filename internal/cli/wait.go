package cli

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/supervisor"
)

const pollInterval = 50 * time.Millisecond

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait",
		Short: "Wait until every component is ready",
		Long: `Wait until every component is Running or Standby, and healthy.
It may be started before the master. On timeout it exits 1 and names what is missing.`,
		Example: "  master wait --timeout 30s && master kubectl get nodes",
		Args:    exactly(),
	}
	timeout := command.Flags().Duration("timeout", 2*time.Minute, "give up after this long; 0 checks once")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return a.waitUntil(command.Context(), command.ErrOrStderr(), *timeout, func(report control.Report) ([]string, error) {
			if len(report.Components) == 0 {
				return []string{"master to start its components"}, nil
			}
			var missing []string
			for _, status := range report.Components {
				if !status.State.Ready() || status.Detail != "" {
					missing = append(missing, describe(status))
				}
			}
			return missing, nil
		})
	}
	return command
}

func describe(status supervisor.Status) string {
	switch {
	case status.Detail != "":
		return fmt.Sprintf("%s (%s: %s)", status.Name, status.State, status.Detail)
	case status.LastError != "":
		return fmt.Sprintf("%s (%s: %s)", status.Name, status.State, status.LastError)
	default:
		return fmt.Sprintf("%s (%s)", status.Name, status.State)
	}
}

// waitUntil polls the process until missing finds nothing, and shows what it
// finds at most once a second.
func (a *app) waitUntil(ctx context.Context, progress io.Writer, timeout time.Duration, missing func(control.Report) ([]string, error)) error {
	deadline, shownAt := time.Now().Add(timeout), time.Now()
	var shown string
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		// Even the last poll gets time for an answer.
		ctx, cancel := context.WithTimeout(ctx, max(time.Until(deadline), time.Second))
		defer cancel()
		var lacking []string
		if report, err := a.client().Status(ctx); err != nil {
			lacking = []string{err.Error()}
		} else if lacking, err = missing(report); err != nil || len(lacking) == 0 {
			return true, err
		}
		current := strings.Join(lacking, "; ")
		if time.Now().After(deadline) {
			return false, fmt.Errorf("not ready after %s: %s", timeout, current)
		}
		if current != shown && time.Since(shownAt) > time.Second {
			shown, shownAt = current, time.Now()
			fmt.Fprintln(progress, "Waiting:", current)
		}
		return false, nil
	})
}
