package election

import (
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/tools/cache"
)

// alone returns a leader that has had no rival for long enough, just after a renewal.
func alone(t *testing.T, s *store, seesAll *atomic.Bool) *contender {
	seesAll.Store(true)
	leader := newContender(s, stranger())
	leader.Rivals = NewRivals(seesAll.Load)
	leader.start(t)
	time.Sleep(8 * retryPeriod)
	expectDuration(t, s, leaseDuration+stretch, "with no rival")
	return leader
}

func (s *store) current() (lease *coordinationv1.Lease) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lease.DeepCopy()
}

func expectDuration(t *testing.T, s *store, want time.Duration, when string) {
	t.Helper()
	synctest.Wait()
	if got := time.Duration(*s.current().Spec.LeaseDurationSeconds) * time.Second; got != want {
		t.Fatalf("%s: the Lease lasts %s, want %s", when, got, want)
	}
}

func (c *contender) noteRival() {
	c.Rivals.Note(httptest.NewRequest(http.MethodGet, "/", nil), cache.NewObjectName("ns", "lock"))
	synctest.Wait()
}

func TestLeaderWithoutRivalsRenewsLessOften(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, seesAll := &store{}, &atomic.Bool{}
		leader := alone(t, s, seesAll)
		renewed := s.current().Spec.RenewTime

		// Neither the process's own requests nor those for other Leases are rivals.
		own := httptest.NewRequest(http.MethodGet, "/", nil)
		own.Header.Set(ownHeader, leader.Rivals.token)
		leader.Rivals.Note(own, cache.NewObjectName("ns", "lock"))
		leader.Rivals.Note(httptest.NewRequest(http.MethodGet, "/", nil), cache.NewObjectName("ns", "other"))
		time.Sleep(retryPeriod + stretch - time.Millisecond)
		leader.expect(t, true, "between two renewals")
		if !s.current().Spec.RenewTime.Equal(renewed) {
			t.Error("it renewed early")
		}

		leader.noteRival()
		expectDuration(t, s, leaseDuration, "the instant that a rival appears")
		time.Sleep(leaseDuration + retryPeriod)
		expectDuration(t, s, leaseDuration+stretch, "once the rival has gone")
		seesAll.Store(false)
		time.Sleep(retryPeriod + stretch)
		expectDuration(t, s, leaseDuration, "beside another API server")
	})
}

// A standby that the leader does not see must still obey the longer duration.
func TestStretchedLeaderStopsBeforeAnUnseenRivalStarts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := alone(t, s, &atomic.Bool{})
		standby := newContender(s, stranger()).start(t)
		leader.link.set(func() { leader.link.cut = true })
		time.Sleep(renewDeadline + stretch - time.Millisecond)
		leader.expect(t, true, "just before the deadline")
		time.Sleep(time.Millisecond)
		leader.expect(t, false, "at the deadline")
		time.Sleep(leaseDuration - renewDeadline - time.Millisecond)
		standby.expect(t, false, "just before expiry")
		time.Sleep(time.Millisecond)
		standby.expect(t, true, "at expiry")
	})
}

// The write that shortens the Lease may be applied although the leader gets no answer.
func TestShorteningGivesUpTheLongDeadlineFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := alone(t, s, &atomic.Bool{})
		leader.link.set(func() { leader.link.cut = true })
		leader.noteRival()
		time.Sleep(renewDeadline)
		leader.expect(t, false, "one ordinary deadline after the write was sent")
	})
}

func TestTermThatCannotReleaseLeavesTheOrdinaryDuration(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := alone(t, s, &atomic.Bool{})
		_, _ = send(t.Context(), leader.Fence, http.MethodPost, resetConnection) // it leaves a write in doubt
		leader.stop()
		<-leader.ended
		if s.holder() == "" {
			t.Fatal("the Lease was released")
		}
		expectDuration(t, s, leaseDuration, "after the term")
	})
}

func TestNextTermOfTheProcessDoesNotWaitOutTheStretch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := alone(t, s, &atomic.Bool{})
		leader.link.set(func() { leader.link.cut = true })
		time.Sleep(renewDeadline + stretch - time.Millisecond)
		_, _ = send(t.Context(), leader.Fence, http.MethodPost, resetConnection) // it leaves a write in doubt
		<-leader.ended
		next := newContender(s, leader.Process)
		next.Rivals = leader.Rivals
		next.start(t)
		time.Sleep(leaseDuration - time.Millisecond)
		next.expect(t, false, "within the ordinary duration")
		time.Sleep(time.Millisecond)
		next.expect(t, true, "after the ordinary duration")
	})
}
