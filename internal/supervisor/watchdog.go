package supervisor

import (
	"context"
	"fmt"
	"time"
)

const (
	probeTimeout = 5 * time.Second
	// Await polls from this interval, doubling up to maxPollInterval.
	pollInterval    = 25 * time.Millisecond
	maxPollInterval = 500 * time.Millisecond
	// maxWatchInterval is the longest pause between health checks.
	maxWatchInterval = 5 * time.Second
)

// Probe returns nil when what it checks is healthy. It must return when ctx ends.
type Probe func(ctx context.Context) error

func (p Probe) check(ctx context.Context) error {
	if p == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return p(ctx)
}

// Await reports Waiting until dependency passes. For the rest of the attempt, the start
// and health timeouts do not run while dependency fails.
func (a *Attempt) Await(ctx context.Context, dependency Probe) error {
	a.update(func(*Status) { a.dependency = dependency })
	for pause := pollInterval; ; pause = min(2*pause, maxPollInterval) {
		err := dependency.check(ctx)
		if err == nil {
			a.Starting()
			return nil
		}
		a.Waiting(err.Error())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// SetHealthCheck sets the probe that a ready component must keep passing.
func (a *Attempt) SetHealthCheck(health Probe) {
	a.update(func(*Status) { a.health = health })
}

// watch returns an error when the attempt hangs in start-up or stays unhealthy
// through its own fault, and nil when ctx ends.
func (a *Attempt) watch(ctx context.Context, startTimeout time.Duration) error {
	unhealthyTimeout := a.component.supervisor.policy.UnhealthyTimeout
	interval := min(maxWatchInterval, startTimeout/4, unhealthyTimeout/4)
	// Counting intervals rather than reading the clock leaves out time for which
	// the whole process was paused.
	var starting, unhealthy time.Duration
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(interval):
		}
		var state State
		var dependency, health Probe
		a.update(func(status *Status) { state, dependency, health = status.State, a.dependency, a.health })

		starting, unhealthy = starting+interval, unhealthy+interval
		if state != Starting || dependency.check(ctx) != nil {
			starting = 0
		} else if starting >= startTimeout {
			return Because(ReasonStartTimeout, fmt.Errorf("still starting after %s", startTimeout))
		}

		if !state.Ready() || health == nil {
			unhealthy = 0
			continue
		}
		err := health.check(ctx)
		a.noteHealth(err)
		if err == nil || dependency.check(ctx) != nil {
			unhealthy = 0
		} else if unhealthy >= unhealthyTimeout {
			return Because(ReasonUnhealthy, fmt.Errorf("unhealthy for %s: %w", unhealthyTimeout, err))
		}
	}
}

func (a *Attempt) noteHealth(err error) {
	a.update(func(status *Status) {
		if !status.State.Ready() {
			return
		}
		status.Detail, status.Unhealthy = "", err != nil
		if err != nil {
			status.Detail = "unhealthy: " + err.Error()
		}
	})
}
