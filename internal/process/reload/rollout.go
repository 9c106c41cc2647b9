package reload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/wiring"
)

const (
	checkTimeout = 2 * time.Minute
	pollInterval = 100 * time.Millisecond
	// stableTime is how long the components must work before a reload counts as applied.
	stableTime = 2 * time.Second
	// maxWait is how long a component that used to work may wait for something
	// else, such as a datastore that does not answer at its new address.
	maxWait = 30 * time.Second
)

// rollout judges the components after a change of their settings.
type rollout struct {
	// changed holds the status of each started or restarted component, as of the change.
	changed map[string]supervisor.Status
	// expected are the components that must come to work: those that did before,
	// and new ones in a process that worked. Others may wait, as they did before.
	expected sets.Set[string]
	// dependsOn holds each component's dependencies.
	dependsOn map[string][]string
	maxWait   time.Duration
	// stuckSince holds since when each expected component has made no progress.
	stuckSince map[string]time.Time
	// becameReady are the changed components that have been ready at some time.
	becameReady sets.Set[string]
	// ownTerm reports whether a Lease's holder is a term of this process.
	ownTerm func(holder string) bool
	// undoing is set on the way back, where only the expected components count.
	undoing bool
}

func newRollout(spec *wiring.Spec, before []supervisor.Status, ownTerm func(holder string) bool) *rollout {
	r := &rollout{
		changed: map[string]supervisor.Status{}, expected: sets.New[string](), dependsOn: map[string][]string{},
		maxWait: min(maxWait, spec.Config.Supervisor.UnhealthyTimeout), stuckSince: map[string]time.Time{},
		becameReady: sets.New[string](), ownTerm: ownTerm,
	}
	anyWorked := slices.ContainsFunc(before, works)
	for _, c := range spec.Components {
		r.dependsOn[c.Name] = c.DependsOn
		status, existed := supervisor.Find(before, c.Name)
		if existed && works(status) || !existed && anyWorked && r.expected.HasAll(c.DependsOn...) {
			r.expected.Insert(c.Name)
		}
	}
	return r
}

// works reports whether a component does all that it can do by itself.
func works(status supervisor.Status) bool {
	return status.State.Ready() && !status.Unhealthy || status.WaitsForPeer
}

// affected reports whether the change reaches a component, itself or through a dependency.
func (r *rollout) affected(name string) bool {
	_, changed := r.changed[name]
	return changed || slices.ContainsFunc(r.dependsOn[name], r.affected)
}

// inProgress reports whether a component is on a way that other timeouts bound: it
// stops or starts, or waits for the end of its own previous term.
func (r *rollout) inProgress(status supervisor.Status) bool {
	return status.State == supervisor.Stopping || status.State == supervisor.Starting ||
		status.State == supervisor.Standby && status.Lease != nil && r.ownTerm(status.Lease.Holder)
}

// judge reports whether every affected component works now, or else the failure
// that undoes the reload. probe checks a component that claims to work.
func (r *rollout) judge(statuses []supervisor.Status, probe func(name string) error) (done bool, failure error) {
	pending := sets.New[string]()
	for _, status := range statuses {
		name, expected := status.Name, r.expected.Has(status.Name)
		atChange, changed := r.changed[name]
		if changed && status.State.Ready() {
			r.becameReady.Insert(name)
		}
		var problem error
		switch {
		case !r.affected(name), !expected && (r.undoing || !changed):
			continue
		case changed && status.Failures > atChange.Failures:
			return false, fmt.Errorf("%s failed with the new settings: %s", name, status.LastError)
		case pending.HasAny(r.dependsOn[name]...), r.inProgress(status):
			pending.Insert(name)
			continue
		case !expected:
		case !works(status):
			problem = fmt.Errorf("it is in the state %s: %s", status.State, cmp.Or(status.Detail, status.LastError))
		case status.State.Ready():
			problem = probe(name)
		}
		if problem == nil {
			delete(r.stuckSince, name)
			continue
		}
		pending.Insert(name)
		if since, stuck := r.stuckSince[name]; !stuck {
			r.stuckSince[name] = time.Now()
		} else if time.Since(since) >= r.maxWait {
			return false, fmt.Errorf("%s has not worked for %s with the new settings: %w", name, r.maxWait, problem)
		}
	}
	return pending.Len() == 0, nil
}

// await returns once the rollout has been done for stableTime, or has failed.
func (r *Reloader) await(ctx context.Context, spec *wiring.Spec, change *rollout) error {
	// This catches a component that keeps starting over without failing.
	timeout := time.Duration(len(spec.Components)+1) * spec.Config.Supervisor.StartTimeout
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	probed := sets.New[string]()
	probe := func(name string) error {
		c, _ := spec.Components.Find(name)
		if probed.Has(name) {
			return nil
		}
		err := c.Probe(ctx, r.options.Host)
		if err == nil {
			probed.Insert(name)
		}
		return err
	}
	lastPending := time.Now()
	err := wait.PollUntilContextCancel(ctx, pollInterval, true, func(context.Context) (bool, error) {
		done, failure := change.judge(r.state.Statuses(), probe)
		if !done {
			lastPending = time.Now()
		}
		return time.Since(lastPending) >= stableTime, failure
	})
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("the components did not settle within %s", timeout)
	}
	return err
}
