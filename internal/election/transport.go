package election

import (
	"context"
	"io"
	"net/http"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// fencedTransport stamps the writes that its fence admits, and tells the fence how they ended.
type fencedTransport struct {
	fence *Fence
	next  http.RoundTripper
}

type answer struct {
	response *http.Response
	err      error
}

func (t *fencedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if !IsWrite(request.Method) {
		return t.next.RoundTrip(request)
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(request.Context()))
	w := t.fence.admit(cancel)
	if w == nil {
		cancel()
		if request.Body != nil {
			request.Body.Close()
		}
		if t.fence.OnRefuse != nil {
			t.fence.OnRefuse()
		}
		return nil, ErrFenced
	}
	stamped := request.WithContext(ctx)
	stamped.Header = utilnet.CloneHeader(request.Header)
	stamped.Header.Set("User-Agent", request.UserAgent()+" "+w.stamp)

	// The last writes of a term outlive their callers, because a late response still lets the
	// next term begin early. The fence keeps track of this goroutine, and ends it.
	answers, abandoned := make(chan answer), make(chan struct{})
	go func() {
		response, doubtful, err := sendWrite(t.next, stamped)
		t.fence.finish(w, doubtful)
		select {
		case answers <- answer{response, err}:
		case <-abandoned:
			if cancel(); err == nil {
				response.Body.Close()
			}
		}
	}()

	var got answer
	select {
	case got = <-answers:
	case <-request.Context().Done():
		select {
		case got = <-answers:
		case <-time.After(answerGrace):
			if close(abandoned); t.fence.inTerm() {
				cancel()
			}
			return nil, request.Context().Err()
		}
	}
	if got.err != nil {
		cancel()
		return nil, got.err
	}
	stopGrace := context.AfterFunc(request.Context(), func() { time.AfterFunc(answerGrace, cancel) })
	got.response.Body = &releasingBody{got.response.Body, func() {
		stopGrace()
		cancel()
	}}
	return got.response, nil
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
