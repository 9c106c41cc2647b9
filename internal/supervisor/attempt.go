package supervisor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/master/master/internal/upstream/exits"
)

const (
	// shutdownTimeout is how long an attempt has to return when its component is
	// stopped. Three layers of dependencies must fit in ten seconds.
	shutdownTimeout = 3 * time.Second
	// restartTimeout is how long an attempt has to return when another attempt is to follow.
	restartTimeout = 10 * time.Second
)

// Attempt is how one run of a component reports its progress. Once the attempt has
// been told to end, reports are ignored.
type Attempt struct {
	component *Component
	ctx       context.Context
	fail      context.CancelCauseFunc
	// ready is closed when the attempt is first Running or Standby.
	ready      chan struct{}
	closeReady func()

	// Guarded by the supervisor's mu.
	dependency   Probe
	health       Probe
	runningSince time.Time
}

// attempt runs the component once. It returns how long the attempt was Running and why it ended.
func (c *Component) attempt(componentCtx, round context.Context, startTimeout time.Duration) (time.Duration, error) {
	if err := c.awaitDependencies(round); err != nil {
		return 0, err
	}
	ctx, fail := context.WithCancelCause(round)
	defer fail(nil)
	scope := exits.NewScope(ctx, c.Name, fail)
	defer scope.Close()

	a := &Attempt{component: c, ctx: ctx, fail: fail, ready: make(chan struct{})}
	a.closeReady = sync.OnceFunc(func() { close(a.ready) })
	a.Starting()
	run := c.current().Run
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
		c.enter(Stopping, "")
		if !awaitReturn(componentCtx, returned) {
			c.publish(Event{Stuck: scope.Stacks()}, func(*Status) {})
		}
	}
	// A probe stuck on a dead disk must not hold up the retry.
	select {
	case <-watched:
	case <-time.After(pollInterval):
	}
	return a.ranFor(), context.Cause(ctx)
}

func awaitReturn(componentCtx context.Context, returned <-chan error) bool {
	deadline, componentStopped := time.After(restartTimeout), componentCtx.Done()
	for {
		select {
		case <-returned:
			return true
		case <-deadline:
			return false
		case <-componentStopped:
			deadline, componentStopped = time.After(shutdownTimeout), nil
		}
	}
}

// Ready returns a channel that is closed when the attempt is first Running or Standby.
func (a *Attempt) Ready() <-chan struct{} { return a.ready }

// SetRevision reports the revision of the settings that the attempt has really
// read. Its files may have changed since Apply was last called.
func (a *Attempt) SetRevision(revision string) {
	a.update(func(*Status) { a.component.inForce = revision })
}

// Fail ends the attempt with err, unless it has ended already.
func (a *Attempt) Fail(err error) { a.fail(err) }

// Starting reports work that must finish within the start timeout.
func (a *Attempt) Starting() { a.enter(Starting, "") }

// Standby reports that the component is healthy and another process holds its Lease.
func (a *Attempt) Standby() { a.enter(Standby, "") }

// Running reports that the component does its work.
func (a *Attempt) Running() { a.enter(Running, "") }

// Impaired reports that the component does only some of its work. detail says what is missing.
func (a *Attempt) Impaired(detail string) { a.enter(Running, detail) }

// Waiting reports that the component waits for something that is not its fault.
func (a *Attempt) Waiting(detail string) { a.enter(Waiting, detail) }

// WaitingForPeer is Waiting for a change in another process's configuration. This
// component's own settings are then not at fault, however long it waits.
func (a *Attempt) WaitingForPeer(detail string) {
	a.update(func(status *Status) {
		status.enter(Waiting, detail)
		status.WaitsForPeer, a.runningSince = true, time.Time{}
	})
}

// SetLease reports the component's Lease, or nil if it has none.
func (a *Attempt) SetLease(lease *Lease) {
	// This bypasses update, which would ignore a release that is reported while the attempt
	// is ending.
	a.component.publish(Event{}, func(status *Status) {
		if a.component.latest == a && (lease == nil || status.Lease == nil || *lease != *status.Lease) {
			status.Lease = lease
		}
	})
}

func (a *Attempt) enter(state State, detail string) {
	a.update(func(status *Status) {
		if status.enter(state, detail); state.Ready() {
			a.closeReady()
		}
		// Time on standby does not count: a leader that always fails must back off.
		if state != Running {
			a.runningSince = time.Time{}
		} else if a.runningSince.IsZero() {
			a.runningSince = time.Now()
		}
	})
}

func (a *Attempt) update(change func(*Status)) {
	a.component.publish(Event{}, func(status *Status) {
		if a.ctx.Err() == nil {
			a.component.latest = a
			change(status)
		}
	})
}

func (a *Attempt) ranFor() time.Duration {
	a.component.supervisor.mu.Lock()
	defer a.component.supervisor.mu.Unlock()
	if a.runningSince.IsZero() {
		return 0
	}
	return time.Since(a.runningSince)
}
