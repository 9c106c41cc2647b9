package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

// leaderCheck waits to see each leader in another process renew its Lease. Nothing
// less proves that it is alive: a holder that was just killed leaves a fresh Lease.
type leaderCheck struct {
	// fetch returns a report for which the Leases were read.
	fetch func(context.Context) (control.Report, error)
	// all also requires the leaders of components that the process does not run.
	all bool
	// notBefore is the earliest time to give up, so that even --timeout 0 can see a renewal.
	notBefore time.Time

	// first holds the renewTime that each component's Lease had when the check began.
	first map[string]time.Time
}

// reset forgets the renewals, so that only those after everything else is ready count.
func (c *leaderCheck) reset() { c.first = nil }

// missing describes each component without a proven leader.
func (c *leaderCheck) missing(ctx context.Context, report control.Report) []string {
	if !c.all && !slices.ContainsFunc(report.Components, func(s supervisor.Status) bool { return s.State == supervisor.Standby }) {
		return nil
	}
	for {
		if c.first != nil {
			select {
			case <-ctx.Done():
			case <-time.After(clusterPollInterval):
			}
		}
		report, err := c.fetch(ctx)
		if err != nil {
			return []string{err.Error()}
		}
		missing, onlyRenewals := c.judge(report)
		if len(missing) == 0 || !onlyRenewals || time.Now().After(c.notBefore) {
			return missing
		}
	}
}

// judge also reports whether all that is missing is the next renewal of holders that seem alive.
func (c *leaderCheck) judge(report control.Report) (missing []string, onlyRenewals bool) {
	if c.first == nil {
		c.first = map[string]time.Time{}
	}
	missing = unreadyComponents(report)
	for _, name := range []string{controllers.Name, scheduler.Name} {
		_, own := supervisor.Find(report.Components, name)
		if c.all && !own && !slices.ContainsFunc(report.Leaders, func(l leaders.Leader) bool { return l.Component == name }) {
			missing = append(missing, name+" (this process does not report its leader)")
		}
	}
	onlyRenewals = len(missing) == 0
	for _, leader := range report.Leaders {
		status, own := supervisor.Find(report.Components, leader.Component)
		if own && status.State != supervisor.Standby || !own && !c.all {
			continue
		}
		if c.first[leader.Component].IsZero() {
			c.first[leader.Component] = leader.RenewTime
		}
		state := cmp.Or(string(status.State), string(leader.State))
		switch {
		case leader.State != leaders.Elsewhere:
			missing, onlyRenewals = append(missing, fmt.Sprintf("%s (%s: %s)", leader.Component, state, leader.Detail)), false
		case leader.RenewTime.IsZero() || leader.RenewTime.Equal(c.first[leader.Component]):
			missing = append(missing, fmt.Sprintf("%s (%s: %s has not been seen to renew the Lease %s/%s)",
				leader.Component, state, printable(leader.Lease.Holder), leader.Lease.Namespace, leader.Lease.Name))
		}
	}
	return missing, onlyRenewals
}
