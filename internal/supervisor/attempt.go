package supervisor

import (
	"context"
	"errors"
	"time"

	"github.com/master/master/internal/upstream/exits"
)

const (
	// shutdownPatience is how long an attempt has to return when its unit is
	// stopped. Three layers of dependencies must fit in ten seconds.
	shutdownPatience = 3 * time.Second
	// restartPatience is how long it has when a successor is to follow.
	restartPatience = 10 * time.Second
)

// Attempt is how one run of a unit reports its progress. Once the attempt has
// been told to end, reports are ignored.
type Attempt struct {
	member *member
	ctx    context.Context
	fail   context.CancelCauseFunc

	// Guarded by the supervisor's mu.
	dependency   Probe
	health       Probe
	runningSince time.Time
}

// attempt runs the unit once. It returns how long it was Running and why it ended.
func (m *member) attempt(unitCtx, round context.Context, startTimeout time.Duration) (time.Duration, error) {
	if err := m.awaitDependencies(round); err != nil {
		return 0, err
	}
	ctx, fail := context.WithCancelCause(round)
	defer fail(nil)
	scope := exits.NewScope(ctx, m.name, fail)
	defer scope.Close()

	a := &Attempt{member: m, ctx: ctx, fail: fail}
	a.Starting()
	run := m.currentUnit().Run
	returned := scope.Go(func(ctx context.Context) error { return run(ctx, a) })
	watched := scope.Go(func(ctx context.Context) error {
		fail(a.watch(ctx, startTimeout))
		return nil
	})

	select {
	case err := <-returned:
		if err == nil {
			err = Because(ReasonReturned, errors.New("returned without being told to stop"))
		}
		fail(err)
	case <-ctx.Done():
		m.enter(Stopping, "")
		if !awaitReturn(unitCtx, returned) {
			m.publish(Event{Stuck: scope.Stacks()}, func(*Status) {})
		}
	}
	// A probe stuck on a dead disk must not hold up the retry.
	select {
	case <-watched:
	case <-time.After(pollInterval):
	}
	return a.ranFor(), context.Cause(ctx)
}

func awaitReturn(unitCtx context.Context, returned <-chan error) bool {
	deadline, unitStopped := time.After(restartPatience), unitCtx.Done()
	for {
		select {
		case <-returned:
			return true
		case <-deadline:
			return false
		case <-unitStopped:
			deadline, unitStopped = time.After(shutdownPatience), nil
		}
	}
}

// Fail ends the attempt with err, unless it has ended already.
func (a *Attempt) Fail(err error) { a.fail(err) }

// Starting reports work that must finish within the start timeout.
func (a *Attempt) Starting() { a.enter(Starting, "") }

// Standby reports that the component is healthy and its lock held elsewhere.
func (a *Attempt) Standby() { a.enter(Standby, "") }

// Running reports that the component does its work.
func (a *Attempt) Running() { a.enter(Running, "") }

// Impaired reports that the component does part of its work, and what it lacks.
func (a *Attempt) Impaired(detail string) { a.enter(Running, detail) }

// Waiting reports that the component waits for something that is not its fault.
func (a *Attempt) Waiting(detail string) { a.enter(Waiting, detail) }

// SetLease reports the component's lock, or nil for none.
func (a *Attempt) SetLease(lease *Lease) {
	// Not through update: a release is reported while the attempt is ending.
	a.member.publish(Event{}, func(status *Status) {
		if a.member.latest == a && (lease == nil || status.Lease == nil || *lease != *status.Lease) {
			status.Lease = lease
		}
	})
}

func (a *Attempt) enter(state State, detail string) {
	a.update(func(status *Status) {
		status.enter(state, detail)
		// Time on standby does not count: a leader that always fails must back off.
		if state != Running {
			a.runningSince = time.Time{}
		} else if a.runningSince.IsZero() {
			a.runningSince = time.Now()
		}
	})
}

func (a *Attempt) update(change func(*Status)) {
	a.member.publish(Event{}, func(status *Status) {
		if a.ctx.Err() == nil {
			a.member.latest = a
			change(status)
		}
	})
}

func (a *Attempt) ranFor() time.Duration {
	a.member.supervisor.mu.Lock()
	defer a.member.supervisor.mu.Unlock()
	if a.runningSince.IsZero() {
		return 0
	}
	return time.Since(a.runningSince)
}
