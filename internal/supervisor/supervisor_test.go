package supervisor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

var testPolicy = Policy{InitialBackoff: time.Second, MaxBackoff: 8 * time.Second, StartTimeout: time.Minute, UnhealthyTimeout: time.Minute}

// fixture is a supervisor on a simulated clock, with its events.
type fixture struct {
	*Supervisor
	t *testing.T

	mu     sync.Mutex
	events []Event
}

func supervise(t *testing.T, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t}
		f.Supervisor = New(t.Context(), testPolicy, func(event Event) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.events = append(f.events, event)
		})
		defer f.Stop()
		test(f)
	})
}

func (f *fixture) apply(components ...Component) {
	f.t.Helper()
	if _, err := f.Apply(components); err != nil {
		f.t.Fatal(err)
	}
	synctest.Wait()
}

func (f *fixture) pass(duration time.Duration) {
	time.Sleep(duration)
	synctest.Wait()
}

func (f *fixture) expect(name string, state State, restarts int) Status {
	f.t.Helper()
	statuses, _ := f.Statuses()
	status := statuses[slices.IndexFunc(statuses, func(s Status) bool { return s.Name == name })]
	if status.State != state || status.Restarts != restarts {
		f.t.Fatalf("want %s after %d restarts, got %+v", state, restarts, status)
	}
	return status
}

func (f *fixture) matching(keep func(Event) bool) []Event {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.events), func(event Event) bool { return !keep(event) })
}

func (f *fixture) order(state State) (names []string) {
	for _, event := range f.matching(func(event Event) bool { return event.Status.State == state }) {
		names = append(names, event.Status.Name)
	}
	return names
}

func (f *fixture) failures() []Event {
	return f.matching(func(event Event) bool { return event.Failure != nil })
}

// steady takes a second to start and a second to stop.
func steady(ctx context.Context, attempt *Attempt) error {
	time.Sleep(time.Second)
	attempt.Running()
	<-ctx.Done()
	time.Sleep(time.Second)
	return ctx.Err()
}

func TestStartsInOrderAndStopsInReverse(t *testing.T) {
	supervise(t, func(f *fixture) {
		f.apply(Component{Name: "a", Run: steady}, Component{Name: "b", DependsOn: []string{"a"}, Run: steady}, Component{Name: "c", DependsOn: []string{"b"}, Run: steady})
		if status := f.expect("c", Waiting, 0); status.Detail != "needs b" {
			f.t.Errorf("c waits with %q", status.Detail)
		}
		f.pass(time.Minute)
		f.Stop()
		if got := strings.Join(slices.Concat(f.order(Running), f.order(Stopped)), ""); got != "abccba" || len(f.failures()) > 0 {
			f.t.Errorf("order %s, failures %v", got, f.failures())
		}
	})
}

func TestRefusesAnImpossibleOrder(t *testing.T) {
	supervise(t, func(f *fixture) {
		for _, components := range [][]Component{{{Name: "a", DependsOn: []string{"b"}}, {Name: "b"}}, {{Name: "a"}, {Name: "a"}}} {
			if _, err := f.Apply(components); err == nil {
				f.t.Errorf("accepted %v", components)
			}
		}
	})
}

func TestBackoffDoublesToItsCapAndResets(t *testing.T) {
	supervise(t, func(f *fixture) {
		var attempts atomic.Int32
		f.apply(Component{Name: "a", Run: func(ctx context.Context, attempt *Attempt) error {
			switch attempts.Add(1) {
			case 5: // a long standby is not a healthy run
				attempt.Standby()
				time.Sleep(2 * healthyRun)
			case 7:
				attempt.Running()
				time.Sleep(healthyRun)
			case 9:
				return steady(ctx, attempt)
			}
			return errors.New("broken")
		}})
		f.pass(time.Hour)
		f.expect("a", Running, 8)
		var jittered bool
		for i, seconds := range []time.Duration{1, 2, 4, 8, 8, 8, 1, 2} {
			status, limit := f.failures()[i].Status, seconds*time.Second
			wait := status.NextRetry.Sub(status.Since)
			if jittered = jittered || wait != limit; wait > limit || wait < limit*4/5 {
				f.t.Errorf("wait %d is %s, want up to %s", i, wait, limit)
			}
		}
		if !jittered {
			f.t.Error("no wait had jitter")
		}
	})
}

func TestEveryEarlyEndIsAFailure(t *testing.T) {
	for reason, run := range map[Reason]func(context.Context, *Attempt) error{
		ReasonReturned: func(context.Context, *Attempt) error { return nil },
		ReasonError:    func(context.Context, *Attempt) error { return context.Canceled },
		ReasonPanic:    func(context.Context, *Attempt) error { panic("boom") },
		ReasonConfig:   func(context.Context, *Attempt) error { return Because(ReasonConfig, errors.New("typo")) },
	} {
		supervise(t, func(f *fixture) {
			f.apply(Component{Name: "a", Run: run}, Component{Name: "bystander", Run: steady})
			if status := f.expect("a", Backoff, 0); status.LastReason != reason || status.LastError == "" {
				f.t.Errorf("want %s, got %+v", reason, status)
			}
			f.pass(time.Minute)
			f.expect("bystander", Running, 0)
		})
	}
}

func TestRestartLeavesDependentsRunning(t *testing.T) {
	supervise(t, func(f *fixture) {
		f.apply(Component{Name: "a", Run: steady}, Component{Name: "b", DependsOn: []string{"a"}, Run: steady})
		f.pass(time.Minute)
		if _, err := f.Restart("a"); err != nil {
			f.t.Fatal(err)
		}
		f.pass(2 * time.Second)
		if status := f.expect("a", Running, 1); status.LastError != "" {
			f.t.Errorf("a requested restart is recorded as a failure: %+v", status)
		}
		f.expect("b", Running, 0)
	})
}

func TestRestartCutsBackoffShort(t *testing.T) {
	supervise(t, func(f *fixture) {
		f.apply(Component{Name: "a", Run: func(context.Context, *Attempt) error { return errors.New("broken") }})
		_, _ = f.Restart("a")
		f.pass(0)
		f.expect("a", Backoff, 1)
	})
}

func TestApplyTouchesOnlyWhatChanged(t *testing.T) {
	supervise(t, func(f *fixture) {
		same := Component{Name: "same", Revision: "1", Run: steady}
		f.apply(same, Component{Name: "changed", Revision: "1", Run: steady}, Component{Name: "removed", Run: steady})
		f.pass(time.Minute)
		f.apply(same, Component{Name: "added", Run: steady}, Component{Name: "changed", Revision: "2", Run: func(ctx context.Context, attempt *Attempt) error {
			attempt.Standby()
			<-ctx.Done()
			return nil
		}})
		f.pass(time.Minute)
		f.expect("same", Running, 0)
		f.expect("added", Running, 0)
		f.expect("changed", Standby, 1)
		if statuses, _ := f.Statuses(); len(statuses) != 3 || !slices.Equal(f.order(Stopped), []string{"removed"}) {
			f.t.Errorf("statuses %v, stopped %v", statuses, f.order(Stopped))
		}
	})
}

func TestApplyComparesWithWhatTheAttemptRead(t *testing.T) {
	supervise(t, func(f *fixture) {
		var file atomic.Pointer[string]
		reader := Component{Name: "a", Revision: "A", Run: func(ctx context.Context, attempt *Attempt) error {
			attempt.SetRevision(*file.Load())
			return steady(ctx, attempt)
		}}
		file.Store(new("A"))
		f.apply(reader)
		f.pass(time.Minute)

		file.Store(new("B"))
		if err := f.RestartAndWait(f.t.Context(), "a"); err != nil {
			f.t.Fatal(err)
		}
		reader.Revision = "B"
		f.apply(reader)
		f.expect("a", Running, 1)

		file.Store(new("C"))
		if err := f.RestartAndWait(f.t.Context(), "a"); err != nil {
			f.t.Fatal(err)
		}
		file.Store(new("B"))
		f.apply(reader)
		f.pass(time.Minute)
		f.expect("a", Running, 3)
	})
}

func TestADependentRestartsAfterItsDependency(t *testing.T) {
	supervise(t, func(f *fixture) {
		quick := func(ctx context.Context, attempt *Attempt) error {
			attempt.Running()
			<-ctx.Done()
			return nil
		}
		for _, revision := range []string{"1", "2"} {
			f.apply(Component{Name: "a", Revision: revision, Run: steady}, Component{Name: "b", Revision: revision, DependsOn: []string{"a"}, Run: quick})
			f.pass(time.Minute)
		}
		if got := strings.Join(f.order(Running), ""); got != "abab" {
			f.t.Errorf("they became Running in the order %s", got)
		}
	})
}

func TestSlowStartGetsThroughInTheEnd(t *testing.T) {
	supervise(t, func(f *fixture) {
		f.apply(Component{Name: "a", Run: func(ctx context.Context, attempt *Attempt) error {
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(3 * testPolicy.StartTimeout):
				return steady(ctx, attempt)
			}
		}})
		f.pass(time.Hour)
		if status := f.expect("a", Running, 2); status.LastReason != ReasonStartTimeout {
			f.t.Errorf("%+v", status)
		}
	})
}

func probeOf(healthy *atomic.Bool) Probe {
	return func(context.Context) error {
		if healthy.Load() {
			return nil
		}
		return errors.New("down")
	}
}

func TestAnothersFailureCausesNoRestart(t *testing.T) {
	supervise(t, func(f *fixture) {
		var dependency, own atomic.Bool
		started := make(chan struct{})
		f.apply(Component{Name: "a", Run: func(ctx context.Context, attempt *Attempt) error {
			if err := attempt.Await(ctx, probeOf(&dependency)); err != nil {
				return err
			}
			<-started
			attempt.SetHealthCheck(probeOf(&own))
			return steady(ctx, attempt)
		}})
		f.pass(time.Hour)
		f.expect("a", Waiting, 0)

		dependency.Store(true)
		f.pass(time.Second)
		dependency.Store(false)
		f.pass(time.Hour)
		f.expect("a", Starting, 0)

		close(started)
		f.pass(time.Hour)
		if status := f.expect("a", Running, 0); status.Detail != "unhealthy: down" {
			f.t.Errorf("%+v", status)
		}

		// Only now is the failure its own.
		dependency.Store(true)
		f.pass(testPolicy.UnhealthyTimeout - 2*maxWatchInterval)
		f.expect("a", Running, 0)
		f.pass(4 * maxWatchInterval)
		if status := f.expect("a", Running, 1); status.LastReason != ReasonUnhealthy {
			f.t.Errorf("%+v", status)
		}
	})
}

func TestAttemptThatWillNotStop(t *testing.T) {
	supervise(t, func(f *fixture) {
		unstick := make(chan struct{})
		defer close(unstick)
		attempts := make(chan *Attempt, 2)
		f.apply(Component{Name: "a", Run: func(_ context.Context, attempt *Attempt) error {
			attempts <- attempt
			attempt.Running()
			<-unstick
			return nil
		}})
		_, _ = f.Restart("a")
		f.pass(restartTimeout)
		f.expect("a", Running, 1)
		if stuck := f.matching(func(event Event) bool { return strings.Contains(event.Stuck, "TestAttemptThatWillNotStop") }); len(stuck) != 1 {
			f.t.Errorf("%d reports show the stuck goroutine", len(stuck))
		}

		leftover := <-attempts
		leftover.Standby()
		leftover.SetLease(&Lease{Holder: "stale"})
		leftover.Fail(errors.New("late"))
		f.pass(time.Minute)
		if status := f.expect("a", Running, 1); status.Lease != nil {
			f.t.Errorf("a dead attempt changed its successor's status: %+v", status)
		}

		began := time.Now()
		f.Stop()
		if took := time.Since(began); took != shutdownTimeout {
			f.t.Errorf("the stop took %s", took)
		}
	})
}
