package election

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/utils/ptr"
)

const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

type silentObserver struct{}

func (silentObserver) Standby(string)               {}
func (silentObserver) Unreachable(error)            {}
func (silentObserver) Won(string)                   {}
func (silentObserver) Renewed(time.Duration, error) {}
func (silentObserver) Released()                    {}

// contender is one call of Lead.
type contender struct {
	*Elector
	link    *link
	working atomic.Bool
	stop    context.CancelFunc
	ended   chan error
	// work runs in the term. By default it waits for the term to end.
	work func(context.Context) error
}

func newContender(s *store, process *Process) *contender {
	c := &contender{link: &link{store: s}, ended: make(chan error, 1)}
	c.work = func(ctx context.Context) error { <-ctx.Done(); return nil }
	c.Elector = &Elector{
		Leases: c.link, Fence: &Fence{}, Process: process, Observer: silentObserver{},
		Config: componentconfig.LeaderElectionConfiguration{
			LeaderElect: true, ResourceNamespace: "ns", ResourceName: "lock",
			LeaseDuration: metav1.Duration{Duration: leaseDuration},
			RenewDeadline: metav1.Duration{Duration: renewDeadline},
			RetryPeriod:   metav1.Duration{Duration: retryPeriod},
		},
	}
	return c
}

func stranger() *Process { return NewProcess(NewProcessID(), nil) }

func (c *contender) start(t *testing.T) *contender {
	ctx, stop := context.WithCancel(t.Context())
	c.stop = stop
	done := make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		c.ended <- c.Lead(ctx, func(ctx context.Context) error {
			c.working.Store(true)
			defer c.working.Store(false)
			return c.work(ctx)
		})
	}()
	synctest.Wait()
	return c
}

func (c *contender) canWrite() bool {
	_, err := send(context.Background(), c.Fence, http.MethodPost, answerAtOnce)
	return err == nil
}

func (c *contender) expect(t *testing.T, leads bool, when string) {
	t.Helper()
	synctest.Wait()
	if c.working.Load() != leads || c.canWrite() != leads {
		t.Fatalf("%s: working %t, can write %t; want %t", when, c.working.Load(), c.canWrite(), leads)
	}
}

func TestReleasedLeaseIsTakenAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader, standby := newContender(s, stranger()).start(t), newContender(s, stranger()).start(t)
		time.Sleep(time.Hour + retryPeriod/2)
		leader.expect(t, true, "while it renews")
		standby.expect(t, false, "while the leader renews")
		leader.stop()
		leader.expect(t, false, "once stopped")
		standby.expect(t, true, "the instant of the release")
	})
}

func TestStandbyThatMayNotWatchPolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader, standby := newContender(s, stranger()).start(t), newContender(s, stranger())
		standby.link.noWatch = true
		standby.start(t)
		leader.stop()
		time.Sleep(retryPeriod)
		standby.expect(t, true, "one period after the release")
	})
}

func TestLeaderCutOffStopsBeforeItsSuccessorStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader, standby := newContender(s, stranger()).start(t), newContender(s, stranger()).start(t)
		leader.link.set(func() { leader.link.cut = true })
		time.Sleep(renewDeadline - time.Millisecond)
		leader.expect(t, true, "just before the deadline")
		time.Sleep(time.Millisecond)
		leader.expect(t, false, "at the deadline")
		if err := <-leader.ended; !errors.Is(err, ErrLeaseLost) {
			t.Errorf("ended with %v", err)
		}
		time.Sleep(leaseDuration - renewDeadline - time.Millisecond)
		standby.expect(t, false, "just before expiry")
		time.Sleep(time.Millisecond)
		standby.expect(t, true, "at expiry")
	})
}

func TestWhoMayTakeAnUnexpiredLease(t *testing.T) {
	first := stranger()
	for name, c := range map[string]struct {
		process *Process
		atOnce  bool
	}{
		"the same process":   {first, true},
		"its proven heir":    {NewProcess(NewProcessID(), []string{first.id}), true},
		"an unrelated other": {stranger(), false},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &store{}
			stalled := newContender(s, first).start(t)
			stalled.link.set(func() { stalled.link.cut = true })
			<-stalled.ended
			newContender(s, c.process).start(t).expect(t, c.atOnce, name)
		})
	}
}

func TestLiveTermOfTheSameProcessIsRespected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, process := &store{}, stranger()
		leader, sibling := newContender(s, process).start(t), newContender(s, process).start(t)
		time.Sleep(time.Minute)
		leader.expect(t, true, "the first")
		sibling.expect(t, false, "the second")
	})
}

func TestReleaseWaitsForWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := newContender(s, stranger())
		leader.work = func(ctx context.Context) error {
			<-ctx.Done()
			if leader.canWrite() {
				t.Error("work saw its term end while it could still write")
			}
			time.Sleep(time.Second)
			return nil
		}
		leader.start(t).stop()
		if synctest.Wait(); s.holder() == "" {
			t.Error("released while work was running")
		}
		if <-leader.ended; s.holder() != "" {
			t.Error("not released after work returned")
		}
	})
}

func TestReleaseNeedsAnAnswerToEveryWrite(t *testing.T) {
	for delay, wantReleased := range map[time.Duration]bool{answerGrace / 2: true, time.Hour: false} {
		synctest.Test(t, func(t *testing.T) {
			s := &store{}
			leader := newContender(s, stranger())
			leader.work = func(ctx context.Context) error {
				_, err := send(ctx, leader.Fence, http.MethodPost, func(request *http.Request) error {
					sleep(request.Context(), delay)
					return request.Context().Err()
				})
				return err
			}
			leader.start(t).stop()
			if <-leader.ended; (s.holder() == "") != wantReleased {
				t.Errorf("with an answer after %s, the holder is %q", delay, s.holder())
			}
			time.Sleep(leaseDuration) // for the write to end
		})
	}
}

func TestLeaderThatCannotWorkGivesTheLeaseUp(t *testing.T) {
	for _, work := range []func(context.Context) error{
		func(context.Context) error { return errors.New("broken") },
		func(context.Context) error { return nil },
		func(context.Context) error { panic("boom") },
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &store{}
			leader := newContender(s, stranger())
			leader.work = work
			if err := <-leader.start(t).ended; err == nil || s.version != 2 || s.holder() != "" {
				t.Errorf("ended with %v after %d writes, held by %q", err, s.version, s.holder())
			}
		})
	}
}

func TestLeaseChangedByAnother(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*coordinationv1.Lease) *coordinationv1.Lease
		leads  bool
		holder string
	}{
		"labelled": {change: func(l *coordinationv1.Lease) *coordinationv1.Lease { l.Labels = map[string]string{"a": "b"}; return l }, leads: true},
		"taken":    {change: func(l *coordinationv1.Lease) *coordinationv1.Lease { l.Spec.HolderIdentity = ptr.To("other"); return l }, holder: "other"},
		"deleted":  {change: func(*coordinationv1.Lease) *coordinationv1.Lease { return nil }},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := &store{}
			leader, standby := newContender(s, stranger()).start(t), newContender(s, stranger()).start(t)
			s.edit(c.change)
			standby.expect(t, false, name)
			time.Sleep(retryPeriod)
			if leader.expect(t, c.leads, name); !c.leads && s.holder() != c.holder {
				t.Errorf("%s: the former leader left the holder as %q", name, s.holder())
			}
		})
	}
}

func TestLostAnswersCostNoTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader := newContender(&store{}, stranger())
		leader.link.loseAnswers = 1
		leader.start(t)
		time.Sleep(retryPeriod)
		leader.expect(t, true, "after a win that it did not hear of")
		leader.link.set(func() { leader.link.loseAnswers = 3 })
		time.Sleep(time.Minute)
		leader.expect(t, true, "after renewals that it did not hear of")
	})
}

func TestElectionOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		alone := newContender(s, stranger())
		alone.Config.LeaderElect = false
		alone.start(t)
		time.Sleep(time.Hour)
		alone.expect(t, true, "with no Lease")
		alone.stop()
		if alone.expect(t, false, "once stopped"); s.version != 0 {
			t.Error("it wrote a Lease")
		}
	})
}
