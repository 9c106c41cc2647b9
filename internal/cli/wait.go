package cli

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
)

const (
	pollInterval        = 50 * time.Millisecond
	clusterPollInterval = 250 * time.Millisecond
	// lastCheckTimeout is the least time that a poll gets, so that even the last poll can
	// report a readiness check that times out.
	lastCheckTimeout = 5 * time.Second
)

func (a *app) waitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait",
		Short: "Wait until the components, the add-ons and the configured gates are ready",
		Long: `Wait until every component is Running or Standby and healthy, every manifest is applied,
its workloads are rolled out, and the gates in the configuration pass.
Standby counts once the holder of the Lease has been seen to renew it.
It may be started before the master. On timeout it exits 1 and names what is missing.`,
		Example: `  master wait --timeout 10m && ./deploy.sh
  master wait --components-only && master token create --output ./worker`,
		Args: exactly(),
	}
	timeout := command.Flags().Duration("timeout", 2*time.Minute, "give up after this long; 0 checks once")
	componentsOnly := command.Flags().Bool("components-only", false, "do not wait for add-ons or gates")
	requireLeaders := command.Flags().Bool("require-leaders", false, "also wait for a live leader of the scheduler and the controllers, if they run elsewhere")
	command.RunE = func(command *cobra.Command, _ []string) error {
		if *timeout < 0 {
			return usagef("--timeout cannot be negative")
		}
		cluster := &clusterPoller{client: a.client(), deadline: time.Now().Add(*timeout)}
		elected := &leaderCheck{fetch: a.client().FreshStatus, all: *requireLeaders, notBefore: time.Now().Add(lastCheckTimeout)}
		return a.waitUntil(command.Context(), command.ErrOrStderr(), *timeout, func(report control.Report) ([]string, error) {
			missing := unreadyComponents(report)
			if len(missing) == 0 && !*componentsOnly {
				missing = cluster.missing(command.Context())
			}
			if len(missing) > 0 {
				elected.reset()
				return missing, nil
			}
			return elected.missing(command.Context(), report), nil
		})
	}
	return command
}

func unreadyComponents(report control.Report) []string {
	if len(report.Components) == 0 && !report.AllSplit {
		return []string{"master to start its components"}
	}
	var missing []string
	for _, status := range report.Components {
		if !status.State.Ready() || status.Detail != "" {
			missing = append(missing, describe(status))
		}
	}
	return missing
}

// clusterPoller asks the process about add-ons and readiness checks. Each poll causes
// API requests, so the answer is cached briefly.
type clusterPoller struct {
	client   control.Client
	deadline time.Time

	last    []string
	staleAt time.Time
}

func (c *clusterPoller) missing(ctx context.Context) []string {
	began := time.Now()
	if began.Before(c.staleAt) {
		return c.last
	}
	ctx, cancel := context.WithTimeout(ctx, max(time.Until(c.deadline), lastCheckTimeout))
	defer cancel()
	missing, err := control.Call[[]string](ctx, c.client, http.MethodGet, "/missing")
	switch {
	case err == nil:
		c.last = missing
	case ctx.Err() == nil || len(c.last) == 0:
		c.last = []string{err.Error()}
	}
	c.staleAt = time.Now().Add(max(clusterPollInterval, min(time.Since(began), time.Second)))
	return c.last
}

func describe(status supervisor.Status) string {
	// A component that keeps failing is often seen between two failures.
	if note := explain(status, time.Minute); note != "" {
		return fmt.Sprintf("%s (%s: %s)", status.Name, status.State, note)
	}
	return fmt.Sprintf("%s (%s)", status.Name, status.State)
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
