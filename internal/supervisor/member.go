package supervisor

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// An attempt that was Running for this long starts the backoff afresh.
const healthyRun = time.Minute

// member is the retry loop of one unit.
type member struct {
	name       string
	supervisor *Supervisor
	stop       context.CancelFunc
	done       chan struct{}

	// The rest is guarded by supervisor.mu.
	unit   Unit
	status Status
	latest *Attempt
	// interrupt ends the current round: an attempt and the backoff after it.
	interrupt context.CancelCauseFunc
}

// start needs mu held.
func (s *Supervisor) start(unit Unit) *member {
	ctx, stop := context.WithCancel(s.ctx)
	m := &member{
		name: unit.Name, supervisor: s, stop: stop, done: make(chan struct{}),
		unit: unit, status: Status{Name: unit.Name, State: Waiting, Since: time.Now()},
	}
	round := m.newRound(ctx)
	go m.loop(ctx, round)
	return m
}

// replace and newRound need mu held.
func (m *member) replace(unit Unit) {
	if unit.Revision != m.unit.Revision {
		m.interrupt(Because(ReasonReconfigured, errors.New("configuration changed")))
	}
	m.unit = unit
}

func (m *member) newRound(ctx context.Context) context.Context {
	round, interrupt := context.WithCancelCause(ctx)
	m.interrupt = interrupt
	return round
}

func (m *member) currentUnit() Unit {
	m.supervisor.mu.Lock()
	defer m.supervisor.mu.Unlock()
	return m.unit
}

func (m *member) loop(ctx, round context.Context) {
	defer close(m.done)
	defer m.enter(Stopped, "")
	policy := m.supervisor.policy
	backoff, startTimeout := policy.InitialBackoff, policy.StartTimeout
	for {
		ranFor, err := m.attempt(ctx, round, startTimeout)
		if ctx.Err() != nil {
			return
		}
		reason := reasonOf(err)
		if ranFor >= healthyRun || reason.deliberate() {
			backoff = policy.InitialBackoff
		}
		if reason == ReasonStartTimeout {
			// A start that is only slow must get through in the end.
			startTimeout *= 2
		}
		if !reason.deliberate() {
			m.backOff(round, err, jitter(backoff))
			backoff = min(2*backoff, policy.MaxBackoff)
		}
		if ctx.Err() != nil {
			return
		}
		m.publish(Event{Restart: reason}, func(status *Status) {
			status.Restarts++
			status.enter(Starting, "")
			m.interrupt(nil)
			round = m.newRound(ctx)
		})
	}
}

// jitter shortens a wait by up to a fifth, so that the cap stays a cap.
func jitter(wait time.Duration) time.Duration {
	return wait - time.Duration(rand.Float64()*float64(wait)/5)
}

func (m *member) backOff(round context.Context, err error, wait time.Duration) {
	m.publish(Event{Failure: err}, func(status *Status) {
		status.enter(Backoff, "")
		status.LastError, status.LastReason, status.NextRetry = err.Error(), reasonOf(err), time.Now().Add(wait)
	})
	select {
	case <-round.Done():
	case <-time.After(wait):
	}
}

// awaitDependencies returns once the unit's dependencies are ready, or ctx ends.
func (m *member) awaitDependencies(ctx context.Context) error {
	for ctx.Err() == nil {
		statuses, changed := m.supervisor.Statuses()
		missing := slices.DeleteFunc(slices.Clone(m.currentUnit().DependsOn), func(name string) bool {
			return slices.ContainsFunc(statuses, func(s Status) bool { return s.Name == name && s.State.Ready() })
		})
		if len(missing) == 0 {
			return nil
		}
		m.enter(Waiting, "needs "+strings.Join(missing, " and "))
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (m *member) enter(state State, detail string) {
	m.publish(Event{}, func(status *Status) { status.enter(state, detail) })
}

func (s *Status) enter(state State, detail string) {
	if s.State != state {
		s.State, s.Since, s.NextRetry = state, time.Now(), time.Time{}
	}
	s.Detail = detail
}

// publish applies change with mu held, and announces it if anything happened.
func (m *member) publish(event Event, change func(*Status)) {
	s := m.supervisor
	s.mu.Lock()
	defer s.mu.Unlock()
	before := m.status
	change(&m.status)
	if m.status == before && event == (Event{}) {
		return
	}
	event.Status = m.status
	s.observe(event)
	s.broadcast()
}
