package pacing

import (
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// stalled counts the requests that reach it, and answers none until released.
type stalled struct {
	arrived  atomic.Int32
	released chan struct{}
}

func (s *stalled) RoundTrip(*http.Request) (*http.Response, error) {
	s.arrived.Add(1)
	<-s.released
	return nil, http.ErrServerClosed
}

func TestTurns(t *testing.T) {
	const sent = maxWaitingEvents + 1
	writes := writesPerCore * runtime.GOMAXPROCS(0)
	for _, c := range []struct {
		method, path         string
		atOnce, afterOneTurn int
	}{
		{http.MethodGet, "/api/v1/pods", sent, sent},
		{http.MethodPost, "/api/v1/namespaces/a/pods", writes, 2 * writes},
		{http.MethodPost, "/api/v1/namespaces/a/events", 2, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			server := &stalled{released: make(chan struct{})}
			paced := Wrap(server)
			var senders sync.WaitGroup
			for range sent {
				senders.Go(func() { _, _ = paced.RoundTrip(httptest.NewRequest(c.method, c.path, nil)) }) //nolint:bodyclose // there is no response
			}
			expect := func(want int) {
				if synctest.Wait(); int(server.arrived.Load()) != want {
					t.Errorf("%s %s: %d have arrived, want %d", c.method, c.path, server.arrived.Load(), want)
				}
			}
			expect(c.atOnce)
			time.Sleep(longestTurn)
			expect(c.afterOneTurn)
			close(server.released)
			senders.Wait()
			expect(sent)
		})
	}
}
