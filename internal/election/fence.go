package election

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"
)

// ErrFenced is the error for a write made outside a term.
var ErrFenced = errors.New("write refused: this component does not hold its Lease")

const (
	// answerGrace is how long a cancelled caller, or a term that is ending, waits for the
	// response to a write. Only a response shows that the write cannot be applied later.
	answerGrace = time.Second
	// requestTimeout is the API server's default limit on a request, and so bounds the time
	// in which a write with an unknown outcome may still be applied.
	requestTimeout = time.Minute
)

// Fence lets a component's clients write during one term, and never before or
// after. The zero value is ready for use.
type Fence struct {
	// OnRefuse, if set, is called for each refused write.
	OnRefuse func()

	mu    sync.Mutex
	stamp string
	// deadline is zero with election off. It carries a monotonic reading.
	deadline time.Time
	// closedAt is zero until the term has ended.
	closedAt time.Time

	// inFlight holds the writes that await a response.
	inFlight map[*write]struct{}
	// drained, if set, is closed when the last write in flight ends.
	drained chan struct{}
	// doubtfulUntil is when the last write with an unknown outcome can no longer be applied.
	doubtfulUntil time.Time
}

// write is a request that the fence has admitted.
type write struct {
	stamp  string
	cancel context.CancelFunc
	// timeout is set once the term has ended. The fence's mu guards it.
	timeout *time.Timer
}

// Wrap is a rest.Config's WrapTransport.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper { return &fencedTransport{f, next} }

func (f *Fence) open(stamp Stamp, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stamp, f.deadline, f.inFlight = stamp.String(), deadline, map[*write]struct{}{}
}

// setDeadline moves the deadline, unless it has passed: a term never resumes.
func (f *Fence) setDeadline(deadline time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpen() {
		return false
	}
	f.deadline = deadline
	return true
}

func (f *Fence) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closedAt.IsZero() {
		f.closedAt = time.Now()
	}
}

func (f *Fence) whenClosed() time.Time {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.closedAt
}

// isOpen reports whether writes are allowed. The caller must hold mu. It reads the clock
// because, in a process that was paused, a write can run before the timer that ends the
// term.
func (f *Fence) isOpen() bool {
	return f.stamp != "" && f.closedAt.IsZero() && (f.deadline.IsZero() || time.Now().Before(f.deadline))
}

// inTerm is isOpen for a caller that does not hold mu.
func (f *Fence) inTerm() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.isOpen()
}

// settled reports whether the fence has closed, and none of its writes can still be applied.
func (f *Fence) settled() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.closedAt.IsZero() && len(f.inFlight) == 0 && !time.Now().Before(f.doubtfulUntil)
}

// drain waits up to answerGrace for the writes in flight, and reports whether the fence has settled.
func (f *Fence) drain() bool {
	drained := make(chan struct{})
	f.mu.Lock()
	waiting := len(f.inFlight) > 0
	f.drained = drained
	f.mu.Unlock()
	if waiting {
		select {
		case <-drained:
		case <-time.After(answerGrace):
		}
	}
	return f.settled()
}

// cancelWritesAfter cancels the writes of a closed fence that are still in flight after delay.
func (f *Fence) cancelWritesAfter(delay time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for w := range f.inFlight {
		w.timeout = time.AfterFunc(delay, w.cancel)
	}
}

// admit returns nil outside the term. Otherwise the caller must call finish.
func (f *Fence) admit(cancel context.CancelFunc) *write {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpen() {
		return nil
	}
	w := &write{stamp: f.stamp, cancel: cancel}
	f.inFlight[w] = struct{}{}
	return w
}

func (f *Fence) finish(w *write, doubtful bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if w.timeout != nil {
		w.timeout.Stop()
	}
	if doubtful {
		f.doubtfulUntil = time.Now().Add(requestTimeout)
	}
	if delete(f.inFlight, w); len(f.inFlight) == 0 && f.drained != nil {
		close(f.drained)
		f.drained = nil
	}
}

// IsWrite reports whether a request with this method can change anything.
func IsWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}
