package election

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptrace"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type server func(*http.Request) error

func (s server) RoundTrip(request *http.Request) (*http.Response, error) {
	if trace := httptrace.ContextClientTrace(request.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{})
	}
	if err := s(request); err != nil {
		return nil, err
	}
	return &http.Response{Body: http.NoBody, Request: request}, nil
}

func answerAtOnce(*http.Request) error { return nil }

// send makes a request through a fence, and returns the User-Agent that arrived.
func send(ctx context.Context, fence *Fence, method string, answer server) (string, error) {
	request, _ := http.NewRequestWithContext(ctx, method, "https://localhost", nil)
	request.Header.Set("User-Agent", "client/1")
	response, err := fence.Wrap(answer).RoundTrip(request)
	if err != nil {
		return "", err
	}
	return response.Request.UserAgent(), response.Body.Close()
}

func TestFenceRefusesEveryWriteOutsideATerm(t *testing.T) {
	refused := 0
	fence := &Fence{OnRefuse: func() { refused++ }}
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
		if _, err := send(t.Context(), fence, method, answerAtOnce); !errors.Is(err, ErrFenced) {
			t.Errorf("%s: %v", method, err)
		}
	}
	if _, err := send(t.Context(), fence, http.MethodGet, answerAtOnce); err != nil || refused != 4 {
		t.Errorf("GET: %v, after %d refusals", err, refused)
	}
}

// No elector runs here, as none does in the first moments after a pause.
func TestFenceClosesByItsOwnClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fence, stamp := &Fence{}, Stamp{"ns", "lock", "odd host/name_1", "7"}
		fence.open(stamp, time.Now().Add(time.Second))
		agent, err := send(t.Context(), fence, http.MethodPost, answerAtOnce)
		if err != nil || !slices.Equal(ParseStamps(agent), []Stamp{stamp}) {
			t.Errorf("arrived as %q, %v", agent, err)
		}
		time.Sleep(time.Second)
		if fence.setDeadline(time.Now().Add(time.Hour)) {
			t.Error("a late renewal revived the term")
		}
		if _, err := send(t.Context(), fence, http.MethodPost, answerAtOnce); !errors.Is(err, ErrFenced) {
			t.Errorf("past the deadline: %v", err)
		}
	})
}

func TestSupersededBy(t *testing.T) {
	stamp := Stamp{"ns", "lock", "me", "100"}
	for _, c := range []struct {
		version, holder string
		want            bool
	}{
		{"99", "predecessor", false},
		{"100", "me", false},
		{"101", "me", false},
		{"101", "successor", true},
		{"1000", "", true},
	} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{ResourceVersion: c.version}, Spec: coordinationv1.LeaseSpec{HolderIdentity: &c.holder}}
		if got := stamp.SupersededBy(lease); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
