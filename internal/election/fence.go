package election

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// ErrFenced is the error for a write made outside a term.
var ErrFenced = errors.New("write refused: this component does not hold its Lease")

// answerGrace is how long a write continues after its caller cancels it. Closing the
// connection would not stop the server from applying the write, so only a response shows
// that the Lease is safe to release.
const answerGrace = time.Second

// Fence lets a component's clients write during one term, and never before or
// after. The zero value is ready for use.
type Fence struct {
	// OnRefuse, if set, is called for each refused write.
	OnRefuse func()

	inFlight sync.WaitGroup

	mu    sync.Mutex
	stamp string
	// deadline is zero with election off. It carries a monotonic reading.
	deadline   time.Time
	closed     bool
	unanswered bool
}

// Wrap is a rest.Config's WrapTransport.
func (f *Fence) Wrap(next http.RoundTripper) http.RoundTripper { return &fencedTransport{f, next} }

func (f *Fence) open(stamp Stamp, deadline time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stamp, f.deadline = stamp.String(), deadline
}

// extend moves the deadline, unless it has passed: a term never resumes.
func (f *Fence) extend(deadline time.Time) bool {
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
	f.closed = true
}

// isOpen reports whether writes are allowed. The caller must hold mu. It reads the clock
// because, in a process that was paused, a write can run before the timer that ends the
// term.
func (f *Fence) isOpen() bool {
	return f.stamp != "" && !f.closed && (f.deadline.IsZero() || time.Now().Before(f.deadline))
}

// drain waits for the writes admitted before close, and reports whether the
// server answered them all.
func (f *Fence) drain() bool {
	f.inFlight.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return !f.unanswered
}

func (f *Fence) admit() (stamp string, ok bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.isOpen() {
		return "", false
	}
	f.inFlight.Add(1)
	return f.stamp, true
}

func (f *Fence) finish(answered bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unanswered = f.unanswered || f.closed && !answered
	f.inFlight.Done()
}

// IsWrite reports whether a request with this method can change anything.
func IsWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

type fencedTransport struct {
	fence *Fence
	next  http.RoundTripper
}

func (t *fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !IsWrite(request.Method) {
		return t.next.RoundTrip(request)
	}
	stamp, ok := t.fence.admit()
	if !ok {
		if request.Body != nil {
			request.Body.Close()
		}
		if t.fence.OnRefuse != nil {
			t.fence.OnRefuse()
		}
		return nil, ErrFenced
	}

	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	stopGrace := context.AfterFunc(request.Context(), func() { time.AfterFunc(answerGrace, cancel) })
	release := func() {
		stopGrace()
		cancel()
	}
	stamped := request.WithContext(ctx)
	stamped.Header = utilnet.CloneHeader(request.Header)
	stamped.Header.Set("User-Agent", request.UserAgent()+" "+stamp)

	response, err := t.next.RoundTrip(stamped)
	t.fence.finish(err == nil)
	if err != nil {
		release()
		return nil, err
	}
	response.Body = &releasingBody{response.Body, release}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport beneath.
func (t *fencedTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b *releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}
