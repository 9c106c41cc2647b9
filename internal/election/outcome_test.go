package election

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWhichWritesAreDoubtful(t *testing.T) {
	const webhookDown = `{"message": "Internal error occurred: failed calling webhook \"policy\": connection refused"}`
	for _, http2 := range []bool{false, true} {
		for name, c := range map[string]struct {
			code          int
			body          string
			reset, refuse bool
			want          bool
		}{
			"accepted":             {code: http.StatusCreated},
			"a conflict":           {code: http.StatusConflict},
			"throttled":            {code: http.StatusTooManyRequests},
			"a webhook is down":    {code: http.StatusInternalServerError, body: webhookDown},
			"connection refused":   {refuse: true},
			"connection reset":     {reset: true, want: true},
			"etcd timed out":       {code: http.StatusInternalServerError, body: strings.Repeat("etcdserver: request timed out", 1000), want: true},
			"a proxy gave up":      {code: http.StatusBadGateway, want: true},
			"the server timed out": {code: http.StatusGatewayTimeout, want: true},
		} {
			t.Run(fmt.Sprintf("%s, HTTP2=%t", name, http2), func(t *testing.T) {
				var api *httptest.Server
				api = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
					if c.reset {
						api.CloseClientConnections()
						return
					}
					w.WriteHeader(c.code)
					_, _ = io.WriteString(w, c.body) // the client checks it
				}))
				api.EnableHTTP2 = http2
				api.StartTLS()
				defer api.Close()
				if c.refuse {
					api.Close()
				}
				fence := &Fence{}
				fence.open(Stamp{Holder: "me"}, time.Time{})
				client := &http.Client{Transport: fence.Wrap(api.Client().Transport)}
				response, err := client.Post(api.URL, "application/json", strings.NewReader("{}"))
				if (err != nil) != (c.code == 0) {
					t.Fatalf("the error is %v", err)
				} else if err == nil {
					defer response.Body.Close()
					if body, err := io.ReadAll(response.Body); err != nil || string(body) != c.body {
						t.Errorf("the caller read %d of %d bytes: %v", len(body), len(c.body), err)
					}
				}
				if fence.close(); fence.settled() == c.want {
					t.Errorf("the write is doubtful: %t, want %t", !c.want, c.want)
				}
			})
		}
	}
}

func resetConnection(*http.Request) error { return errors.New("connection reset") }

// withLongLease leaves only release and retaking as ways to a new term.
func withLongLease(c *contender) *contender {
	c.Config.LeaseDuration.Duration = time.Hour
	return c
}

func TestDoubtfulWriteDelaysTheNextTerm(t *testing.T) {
	for name, c := range map[string]struct {
		lease, endsAfter time.Duration
		sameProcess      bool
		// want counts from the end of the term.
		want time.Duration
	}{
		"another process waits for expiry":        {leaseDuration, 0, false, leaseDuration},
		"the same process waits for expiry":       {leaseDuration, 0, true, leaseDuration},
		"or for the request timeout, if sooner":   {time.Hour, 10 * time.Second, true, requestTimeout - 10*time.Second},
		"an old doubt does not prevent a release": {time.Hour, requestTimeout, false, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, process := &store{}, stranger()
			leader := newContender(s, process)
			leader.Config.LeaseDuration.Duration = c.lease
			_, _ = send(t.Context(), leader.start(t).Fence, http.MethodPost, resetConnection)
			time.Sleep(c.endsAfter)
			leader.stop()
			<-leader.ended
			if !c.sameProcess {
				process = stranger()
			}
			next := newContender(s, process).start(t)
			if c.want > 0 {
				time.Sleep(c.want - time.Millisecond)
				next.expect(t, false, name)
				time.Sleep(time.Millisecond)
			}
			next.expect(t, true, name)
		})
	}
}

func TestRetakingWaitsForAWriteInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, process := &store{}, stranger()
		leader, answered, returns := withLongLease(newContender(s, process)), make(chan struct{}), make(chan struct{})
		defer close(returns)
		leader.work = func(ctx context.Context) error {
			_, _ = send(ctx, leader.Fence, http.MethodPost, func(request *http.Request) error {
				select {
				case <-answered:
				case <-request.Context().Done():
				}
				return request.Context().Err()
			})
			<-returns
			return nil
		}
		leader.start(t).link.set(func() { leader.link.cut = true })
		next := newContender(s, process).start(t)
		time.Sleep(2 * renewDeadline)
		next.expect(t, false, "before the response")
		close(answered)
		time.Sleep(retryPeriod)
		next.expect(t, true, "after the response, although the old work has not returned")
	})
}

func TestUnansweredWriteIsCancelledBeforeTheLeaseExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leader, cancelled, began := newContender(&store{}, stranger()), make(chan time.Duration), time.Now()
		leader.work = func(ctx context.Context) error {
			_, err := send(ctx, leader.Fence, http.MethodPost, func(request *http.Request) error {
				<-request.Context().Done()
				cancelled <- time.Since(began)
				return request.Context().Err()
			})
			return err
		}
		leader.start(t).stop()
		if after := <-cancelled; after < renewDeadline || after >= leaseDuration {
			t.Errorf("it was cancelled %s after the last renewal", after)
		}
	})
}

func TestLosingAnotherLeaseReleasesThisOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &store{}
		leader := newContender(s, stranger())
		leader.work = func(context.Context) error { return fmt.Errorf("the migration Lease: %w", ErrLeaseLost) }
		if err := <-leader.start(t).ended; !errors.Is(err, ErrLeaseLost) || s.holder() != "" {
			t.Errorf("ended with %v, held by %q", err, s.holder())
		}
	})
}
