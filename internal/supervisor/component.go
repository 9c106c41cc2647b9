package supervisor

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/master/master/internal/files/abridge"
)

// healthyRun is how long an attempt must have been Running for the backoff to be reset.
const healthyRun = time.Minute

// Component is something that the supervisor keeps running. The caller fills in
// the exported fields; the supervisor runs a copy, and keeps its state there.
//
//	Waiting → Starting → [Standby →] Running → Stopping → Stopped
//	   ↑          └───────────┴─────────┴─ fails → Backoff ┐
//	   └───────────────────────────────────────────────────┘
type Component struct {
	Name string
	// DependsOn orders start-up and shutdown, and nothing more: a dependency's
	// restart does not restart its dependents.
	DependsOn []string
	// Revision identifies the settings. Apply restarts the component unless its
	// current attempt has this revision.
	Revision string
	// Run is one attempt. It works until ctx ends, so returning sooner is a
	// failure even with a nil error.
	Run func(ctx context.Context, attempt *Attempt) error

	supervisor *Supervisor
	stop       context.CancelFunc
	done       chan struct{}

	// The supervisor's mu guards these, and the exported fields other than Name.
	status Status
	latest *Attempt
	// inForce is the revision of the current attempt, or during a backoff of the last one.
	inForce string
	// interrupt ends the current round, which is an attempt and the backoff after it.
	interrupt context.CancelCauseFunc
}

// start begins the retry loop of c. The caller must hold mu.
func (s *Supervisor) start(c Component) *Component {
	ctx, stop := context.WithCancel(s.ctx)
	c.supervisor, c.stop, c.done = s, stop, make(chan struct{})
	c.inForce, c.status = c.Revision, Status{Name: c.Name, State: Waiting, Since: time.Now()}
	go c.loop(ctx, c.newRound(ctx))
	return &c
}

// reconfigure gives a running component the settings of next, and reports whether
// that restarts it. The caller must hold mu.
func (c *Component) reconfigure(next Component) (restarts bool) {
	c.DependsOn, c.Revision, c.Run = next.DependsOn, next.Revision, next.Run
	if next.Revision == c.inForce {
		return false
	}
	c.inForce = next.Revision
	c.interrupt(Because(ReasonReconfigured, errors.New("configuration changed")))
	// A dependent that restarts in the same Apply must wait for the next attempt, and
	// not start against the one that is about to stop.
	c.publishLocked(Event{}, func(status *Status) { status.enter(Stopping, "") })
	return true
}

func (c *Component) newRound(ctx context.Context) context.Context {
	round, interrupt := context.WithCancelCause(ctx)
	c.interrupt = interrupt
	return round
}

// current returns a copy whose settings a reload cannot change.
func (c *Component) current() Component {
	c.supervisor.mu.Lock()
	defer c.supervisor.mu.Unlock()
	return *c
}

func (c *Component) loop(ctx, round context.Context) {
	defer close(c.done)
	defer c.enter(Stopped, "")
	policy := c.supervisor.policy
	backoff, startTimeout := policy.InitialBackoff, policy.StartTimeout
	for {
		ranFor, err := c.attempt(ctx, round, startTimeout)
		if ctx.Err() != nil {
			return
		}
		reason := reasonOf(err)
		if ranFor >= healthyRun || reason.deliberate() {
			backoff = policy.InitialBackoff
		}
		if reason == ReasonStartTimeout {
			// Doubling the timeout lets a start that is merely slow succeed eventually.
			startTimeout *= 2
		}
		if !reason.deliberate() {
			c.backOff(round, err, jitter(backoff))
			backoff = min(2*backoff, policy.MaxBackoff)
		}
		if ctx.Err() != nil {
			return
		}
		c.publish(Event{Restart: reason}, func(status *Status) {
			status.Restarts++
			status.enter(Starting, "")
			c.interrupt(nil)
			round = c.newRound(ctx)
		})
	}
}

// jitter shortens a wait by up to a fifth. It never lengthens a wait, so MaxBackoff is
// not exceeded.
func jitter(wait time.Duration) time.Duration {
	return wait - time.Duration(rand.Float64()*float64(wait)/5)
}

func (c *Component) backOff(round context.Context, err error, wait time.Duration) {
	c.publish(Event{Failure: err}, func(status *Status) {
		status.enter(Backoff, "")
		// If the round has been interrupted, the failure was that of the earlier settings.
		if round.Err() == nil && reasonOf(err) != ReasonLeaseLost {
			status.Failures++
		}
		status.LastError, status.LastReason, status.NextRetry = abridge.Text(err.Error()), reasonOf(err), time.Now().Add(wait)
		status.LastErrorTime = time.Now()
	})
	select {
	case <-round.Done():
	case <-time.After(wait):
	}
}

// awaitDependencies returns once the component's dependencies are ready, or ctx ends.
func (c *Component) awaitDependencies(ctx context.Context) error {
	for ctx.Err() == nil {
		statuses, changed := c.supervisor.Statuses()
		missing := slices.DeleteFunc(slices.Clone(c.current().DependsOn), func(name string) bool {
			return slices.ContainsFunc(statuses, func(s Status) bool { return s.Name == name && s.State.Ready() })
		})
		if len(missing) == 0 {
			return nil
		}
		c.enter(Waiting, "needs "+strings.Join(missing, " and "))
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

func (c *Component) enter(state State, detail string) {
	c.publish(Event{}, func(status *Status) { status.enter(state, detail) })
}

func (s *Status) enter(state State, detail string) {
	if s.State != state {
		s.State, s.Since, s.NextRetry = state, time.Now(), time.Time{}
	}
	s.Detail, s.Unhealthy, s.WaitsForPeer = detail, false, false
}

// publish applies change with mu held. It notifies observers if the status changed or
// event is not empty.
func (c *Component) publish(event Event, change func(*Status)) {
	c.supervisor.mu.Lock()
	defer c.supervisor.mu.Unlock()
	c.publishLocked(event, change)
}

func (c *Component) publishLocked(event Event, change func(*Status)) {
	s, before := c.supervisor, c.status
	change(&c.status)
	if c.status == before && event == (Event{}) {
		return
	}
	event.Status = c.status
	s.observe(event)
	s.broadcast()
}
