package apiserver

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"

	"github.com/master/master/internal/election"
)

// fencedServer is a handler behind a term fence. It must be used in a synctest bubble.
type fencedServer struct {
	fence   *termFence
	leases  *watch.FakeWatcher
	handler http.Handler
	// inAdmission, if set, runs after the body has been read.
	inAdmission func(context.Context) error
	// written is set once a request has passed the fence with its whole body.
	written bool
}

func newFencedServer() *fencedServer {
	s := &fencedServer{leases: watch.NewFake()}
	client := fake.NewSimpleClientset()
	client.PrependWatchReactor("leases", clienttesting.DefaultWatchReactor(s.leases, nil))
	s.fence = newTermFence(client)
	cfg := &server.Config{Serializer: scheme.Codecs, BuildHandlerChainFunc: func(api http.Handler, _ *server.Config) http.Handler { return api }}
	s.fence.install(cfg)
	s.handler = cfg.BuildHandlerChainFunc(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		// A DELETE stands for the requests that take effect without a body.
		if request.Method != http.MethodDelete {
			if _, err := io.ReadAll(request.Body); apierrors.IsForbidden(err) {
				w.WriteHeader(http.StatusForbidden)
				return
			}
		}
		if s.inAdmission != nil && s.inAdmission(request.Context()) != nil {
			w.WriteHeader(http.StatusGatewayTimeout)
			return
		}
		s.written = true
	}), cfg)
	return s
}

func (s *fencedServer) start(t *testing.T) {
	go func() { _ = s.fence.run(t.Context()) }()
	synctest.Wait()
}

// observe returns once the fence's cache has the Lease.
func (s *fencedServer) observe(name, holder, resourceVersion string) {
	s.leases.Modify(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: name, ResourceVersion: resourceVersion},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: &holder},
	})
	synctest.Wait()
}

// send starts a request, and returns a channel for the status of its response.
func (s *fencedServer) send(ctx context.Context, method, stamps string, body io.Reader) <-chan int {
	request := httptest.NewRequestWithContext(ctx, method, "/api/v1/namespaces/default/pods/a", body)
	request.Header.Set("User-Agent", "master/v1 "+stamps)
	status := make(chan int, 1)
	go func() {
		response := httptest.NewRecorder()
		s.handler.ServeHTTP(response, request)
		status <- response.Code
	}()
	synctest.Wait()
	return status
}

func (s *fencedServer) expect(t *testing.T, status <-chan int, want int) {
	t.Helper()
	if got := <-status; got != want || s.written != (want == http.StatusOK) {
		t.Errorf("the status is %d, want %d; the request took effect: %t", got, want, s.written)
	}
}

func stamp(lease, holder, resourceVersion string) string {
	return election.Stamp{Namespace: "kube-system", Lease: lease, Holder: holder, ResourceVersion: resourceVersion}.String()
}

func TestFence(t *testing.T) {
	current, superseded := stamp("main", "new", "90"), stamp("main", "old", "50")
	for _, c := range []struct {
		name, method, stamps string
		want                 int
	}{
		{"the current term, renewed since it began", http.MethodPut, current, http.StatusOK},
		{"a superseded POST", http.MethodPost, superseded, http.StatusForbidden},
		{"a superseded PUT", http.MethodPut, superseded, http.StatusForbidden},
		{"a superseded PATCH", http.MethodPatch, superseded, http.StatusForbidden},
		{"a superseded DELETE, whose body is never read", http.MethodDelete, superseded, http.StatusForbidden},
		{"a superseded GET", http.MethodGet, superseded, http.StatusOK},
		{"a superseded HEAD", http.MethodHead, superseded, http.StatusOK},
		{"a released Lease", http.MethodPut, stamp("released", "old", "50"), http.StatusForbidden},
		{"no stamp", http.MethodPut, "", http.StatusOK},
		{"a malformed stamp", http.MethodPut, "master-term/kube-system/main/old", http.StatusOK},
		{"election off", http.MethodPut, election.Stamp{Holder: "old"}.String(), http.StatusOK},
		{"a cache that is older than the term", http.MethodPut, stamp("main", "newest", "103"), http.StatusOK},
		{"a cache that lacks the Lease", http.MethodPut, stamp("unseen", "old", "50"), http.StatusOK},
		{"the Lease's name in another namespace", http.MethodPut, "master-term/other/main/old/50", http.StatusOK},
		{"two current stamps", http.MethodPut, current + " " + stamp("second", "new", "91"), http.StatusOK},
		{"the first of two stamps superseded", http.MethodPut, superseded + " " + stamp("second", "new", "91"), http.StatusForbidden},
		{"the second of two stamps superseded", http.MethodPut, current + " " + stamp("second", "old", "51"), http.StatusForbidden},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newFencedServer()
				s.start(t)
				s.observe("main", "new", "100")
				s.observe("second", "new", "101")
				s.observe("released", "", "102")
				s.expect(t, s.send(t.Context(), c.method, c.stamps, strings.NewReader("{}")), c.want)
			})
		})
	}
}

func TestFenceChecksAgainWhenTheBodyHasArrived(t *testing.T) {
	plain := func(body io.Reader) io.Reader { return body }
	for _, c := range []struct {
		name, holder string
		wrap         func(io.Reader) io.Reader
		want         int
	}{
		{"the term was renewed", "old", plain, http.StatusOK},
		{"the term was superseded", "new", plain, http.StatusForbidden},
		{"the term was superseded, and EOF comes with the last bytes", "new", iotest.DataErrReader, http.StatusForbidden},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newFencedServer()
				s.start(t)
				s.observe("main", "old", "50")
				body, sender := io.Pipe()
				status := s.send(t.Context(), http.MethodPut, stamp("main", "old", "50"), c.wrap(body))
				if _, err := io.WriteString(sender, "{}"); err != nil {
					t.Fatal(err)
				}
				s.observe("main", c.holder, "60")
				_ = sender.Close()
				s.expect(t, status, c.want)
			})
		})
	}
}

func TestFenceBeforeItHasReadTheLeases(t *testing.T) {
	stamped := stamp("main", "old", "50")
	for _, c := range []struct {
		name, method, stamps string
		waits, cancelled     bool
		want                 int
	}{
		{name: "a read passes", method: http.MethodGet, stamps: stamped, want: http.StatusOK},
		{name: "an unstamped write passes", method: http.MethodPut, want: http.StatusOK},
		{name: "a stamped write waits for the cache", method: http.MethodPut, stamps: stamped, waits: true, want: http.StatusOK},
		{name: "a stamped write gives up", method: http.MethodPut, stamps: stamped, waits: true, cancelled: true, want: http.StatusServiceUnavailable},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				s := newFencedServer()
				status := s.send(ctx, c.method, c.stamps, http.NoBody)
				if waits := len(status) == 0; waits != c.waits {
					t.Errorf("the request waits: %t, want %t", waits, c.waits)
				}
				if c.cancelled {
					cancel()
				} else {
					s.start(t)
				}
				s.expect(t, status, c.want)
			})
		})
	}
}

func TestFenceCancelsAnAdmittedWriteWhenItsTermIsSuperseded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newFencedServer()
		s.start(t)
		s.observe("main", "old", "50")
		s.inAdmission = func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		}
		status := s.send(t.Context(), http.MethodPut, stamp("main", "old", "50"), http.NoBody)
		s.observe("main", "old", "51")
		s.observe("second", "new", "52")
		if len(status) > 0 {
			t.Fatal("the write was cancelled during its term")
		}
		s.observe("main", "new", "53")
		s.expect(t, status, http.StatusGatewayTimeout)
		if len(s.fence.admitted) > 0 {
			t.Error("the fence still tracks the write")
		}
	})
}
