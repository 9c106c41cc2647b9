// Package supervisor keeps components running. It starts them in dependency
// order, retries each on its own when it fails, and stops them in reverse.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/master/master/internal/suggest"
)

// Unit is a component as the supervisor sees it.
//
//	Waiting → Starting → [Standby →] Running → Stopping → Stopped
//	   ↑          └───────────┴─────────┴─ fails → Backoff ┐
//	   └───────────────────────────────────────────────────┘
type Unit struct {
	Name string
	// DependsOn orders start-up and shutdown, and nothing more: a dependency's
	// restart does not restart its dependents.
	DependsOn []string
	// Revision identifies the unit's settings. Apply restarts it when that changes.
	Revision string
	// Run is one attempt. It works until ctx ends, so returning sooner is a
	// failure even with a nil error.
	Run func(ctx context.Context, attempt *Attempt) error
}

// Policy holds the supervisor's timings.
type Policy struct {
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
	// StartTimeout and UnhealthyTimeout run only while dependencies are healthy.
	StartTimeout     time.Duration
	UnhealthyTimeout time.Duration
}

// ErrStopped is returned for a request that comes after Stop.
var ErrStopped = errors.New("master is stopping")

// Supervisor runs a set of units.
type Supervisor struct {
	ctx     context.Context
	policy  Policy
	observe func(Event)

	// applying serialises Apply and Stop, which wait for units without holding mu.
	applying sync.Mutex
	stopped  bool

	mu      sync.Mutex
	members []*member
	changed chan struct{}
}

// New returns a supervisor with no units. Attempts inherit the values of ctx
// but not its end: only Stop ends them, in order. observe receives every event,
// one at a time, and must neither block nor call the supervisor.
func New(ctx context.Context, policy Policy, observe func(Event)) *Supervisor {
	return &Supervisor{ctx: context.WithoutCancel(ctx), policy: policy, observe: observe, changed: make(chan struct{})}
}

// Apply makes units the running set: it stops those that are gone, starts the
// new, restarts the changed and leaves the rest alone. A unit must follow its
// dependencies in the list.
func (s *Supervisor) Apply(units []Unit) error {
	if err := checkOrder(units); err != nil {
		return err
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.stopped {
		return ErrStopped
	}
	stopInReverse(slices.DeleteFunc(s.snapshot(), func(m *member) bool {
		return slices.ContainsFunc(units, func(u Unit) bool { return u.Name == m.name })
	}))

	s.mu.Lock()
	defer s.mu.Unlock()
	members := make([]*member, len(units))
	for i, unit := range units {
		if members[i] = s.find(unit.Name); members[i] == nil {
			members[i] = s.start(unit)
		} else {
			members[i].replace(unit)
		}
	}
	s.members = members
	s.broadcast()
	return nil
}

func checkOrder(units []Unit) error {
	seen := map[string]bool{}
	for _, unit := range units {
		if seen[unit.Name] {
			return fmt.Errorf("two components are named %q", unit.Name)
		}
		for _, dependency := range unit.DependsOn {
			if !seen[dependency] {
				return fmt.Errorf("%s depends on %s, which does not come before it", unit.Name, dependency)
			}
		}
		seen[unit.Name] = true
	}
	return nil
}

// Stop stops every unit, each after those that depend on it, and waits.
func (s *Supervisor) Stop() {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.stopped = true
	stopInReverse(s.snapshot())
}

// stopInReverse stops unrelated members together, so that the time it takes
// grows with the depth of the dependencies and not with their number.
func stopInReverse(members []*member) {
	var stopping sync.WaitGroup
	for _, m := range members {
		stopping.Go(func() {
			for _, other := range members {
				if slices.Contains(other.currentUnit().DependsOn, m.name) {
					<-other.done
				}
			}
			m.stop()
			<-m.done
		})
	}
	stopping.Wait()
}

// Restart ends the named unit's attempt, or its backoff, and begins a new one.
// It returns the unit's status from just before.
func (s *Supervisor) Restart(name string) (Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := s.find(name)
	if m == nil {
		var names []string
		for _, m := range s.members {
			names = append(names, m.name)
		}
		return Status{}, fmt.Errorf("this process has no component %q%s", name, suggest.Among(name, names))
	}
	m.interrupt(Because(ReasonRequested, errors.New("restart requested")))
	return m.status, nil
}

// Statuses returns every unit's status, in start order, and a channel that is
// closed when they next change.
func (s *Supervisor) Statuses() ([]Status, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make([]Status, len(s.members))
	for i, m := range s.members {
		statuses[i] = m.status
	}
	return statuses, s.changed
}

func (s *Supervisor) snapshot() []*member {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.members)
}

// find and broadcast need mu held.
func (s *Supervisor) find(name string) *member {
	if i := slices.IndexFunc(s.members, func(m *member) bool { return m.name == name }); i >= 0 {
		return s.members[i]
	}
	return nil
}

func (s *Supervisor) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}
