// Package pacing keeps one client's burst of writes from crowding out the rest of the process.
//
// The ReplicaSet controller sends up to 500 creations concurrently. The kernel shares
// the cores fairly between processes, but goroutines wait in one queue, so each external
// request and each Lease renewal would repeatedly wait behind all 500.
package pacing

import (
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/master/master/internal/election"
)

const (
	writesPerCore = 16
	// A write that takes longer than longestTurn is assumed to be blocked, for example on a
	// webhook. It releases its slot so that it cannot delay other writes.
	longestTurn = 250 * time.Millisecond
	// maxWaitingEvents bounds the memory of queued Events. Further Events count as ordinary writes.
	maxWaitingEvents = 4000
)

// Wrap is a rest.Config's WrapTransport. The transport limits concurrent writes, and
// sends Events one at a time so that they do not compete with other writes.
func Wrap(next http.RoundTripper) http.RoundTripper {
	return &transport{next: next, writes: make(chan struct{}, writesPerCore*runtime.GOMAXPROCS(0)), events: make(chan struct{}, 1)}
}

type transport struct {
	next           http.RoundTripper
	writes, events chan struct{}
	waitingEvents  atomic.Int32
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !election.IsWrite(request.Method) {
		return t.next.RoundTrip(request)
	}
	lane := t.writes
	if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/events") {
		defer t.waitingEvents.Add(-1)
		if t.waitingEvents.Add(1) <= maxWaitingEvents {
			lane = t.events
		}
	}
	select {
	case lane <- struct{}{}:
	case <-request.Context().Done():
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, request.Context().Err()
	}
	leave := sync.OnceFunc(func() { <-lane })
	defer leave()
	defer time.AfterFunc(longestTurn, leave).Stop()
	return t.next.RoundTrip(request)
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t *transport) WrappedRoundTripper() http.RoundTripper { return t.next }
