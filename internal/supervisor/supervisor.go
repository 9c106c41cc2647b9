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

	"github.com/master/master/internal/files/suggest"
)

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

// Supervisor runs a set of components.
type Supervisor struct {
	ctx     context.Context
	policy  Policy
	observe func(Event)

	// applying serialises Apply and Stop, which wait for components without holding mu.
	applying sync.Mutex
	stopped  bool

	mu      sync.Mutex
	running []*Component
	changed chan struct{}
}

// New returns a supervisor with no components. Attempts inherit the values of ctx
// but not its end: only Stop ends them, in order. observe receives every event,
// one at a time, and must neither block nor call the supervisor.
func New(ctx context.Context, policy Policy, observe func(Event)) *Supervisor {
	return &Supervisor{ctx: context.WithoutCancel(ctx), policy: policy, observe: observe, changed: make(chan struct{})}
}

// Apply makes components the running set: it stops removed components, starts new ones,
// restarts changed ones and leaves the rest alone. A component must follow its
// dependencies in the list. Apply returns the statuses of those that it has started
// or told to restart, and does not wait for them.
func (s *Supervisor) Apply(components []Component) (changed []Status, err error) {
	if err := checkOrder(components); err != nil {
		return nil, err
	}
	s.applying.Lock()
	defer s.applying.Unlock()
	if s.stopped {
		return nil, ErrStopped
	}
	stopInReverse(slices.DeleteFunc(s.snapshot(), func(c *Component) bool {
		return slices.ContainsFunc(components, func(wanted Component) bool { return wanted.Name == c.Name })
	}))

	s.mu.Lock()
	defer s.mu.Unlock()
	running := make([]*Component, len(components))
	for i, component := range components {
		if running[i] = s.find(component.Name); running[i] == nil {
			running[i] = s.start(component)
		} else if !running[i].reconfigure(component) {
			continue
		}
		changed = append(changed, running[i].status)
	}
	s.running = running
	s.broadcast()
	return changed, nil
}

func checkOrder(components []Component) error {
	seen := map[string]bool{}
	for _, component := range components {
		if seen[component.Name] {
			return fmt.Errorf("two components are named %q", component.Name)
		}
		for _, dependency := range component.DependsOn {
			if !seen[dependency] {
				return fmt.Errorf("%s depends on %s, which does not come before it", component.Name, dependency)
			}
		}
		seen[component.Name] = true
	}
	return nil
}

// Stop stops every component after its dependents, and waits for all of them.
func (s *Supervisor) Stop() {
	s.applying.Lock()
	defer s.applying.Unlock()
	s.stopped = true
	stopInReverse(s.snapshot())
}

// stopInReverse stops unrelated components together, so that the time it takes
// grows with the depth of the dependencies and not with their number.
func stopInReverse(running []*Component) {
	var stopping sync.WaitGroup
	for _, c := range running {
		stopping.Go(func() {
			for _, other := range running {
				if slices.Contains(other.current().DependsOn, c.Name) {
					<-other.done
				}
			}
			c.stop()
			<-c.done
		})
	}
	stopping.Wait()
}

// Restart ends the named component's attempt, or its backoff, and begins a new one.
// It returns the component's status from just before.
func (s *Supervisor) Restart(name string) (Status, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.find(name)
	if c == nil {
		var names []string
		for _, c := range s.running {
			names = append(names, c.Name)
		}
		return Status{}, fmt.Errorf("this process has no component %q%s", name, suggest.Among(name, names))
	}
	c.interrupt(Because(ReasonRequested, errors.New("restart requested")))
	return c.status, nil
}

// Statuses returns every component's status, in start order, and a channel that is
// closed when they next change.
func (s *Supervisor) Statuses() ([]Status, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	statuses := make([]Status, len(s.running))
	for i, c := range s.running {
		statuses[i] = c.status
	}
	return statuses, s.changed
}

func (s *Supervisor) snapshot() []*Component {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.running)
}

// find returns the named component, or nil. Callers of find and broadcast must hold mu.
func (s *Supervisor) find(name string) *Component {
	if i := slices.IndexFunc(s.running, func(c *Component) bool { return c.Name == name }); i >= 0 {
		return s.running[i]
	}
	return nil
}

func (s *Supervisor) broadcast() {
	close(s.changed)
	s.changed = make(chan struct{})
}
