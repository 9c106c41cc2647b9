package gpu

import (
	"context"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

// quotaServer has one node, and one quota that allows nothing. It answers for quotas with the code in status.
func quotaServer(t *testing.T, status *atomic.Int64) kubernetes.Interface {
	lists := map[string]runtime.Object{
		"pods":           &corev1.PodList{},
		"nodes":          &corev1.NodeList{Items: []corev1.Node{*nodeOf("node", hami.NodeCards, oneCard)}},
		"resourcequotas": &corev1.ResourceQuotaList{Items: []corev1.ResourceQuota{*quotaOf("gpumem", "0")}},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch resource, code := path.Base(r.URL.Path), int(status.Load()); {
		case resource == "resourcequotas" && code != http.StatusOK:
			w.WriteHeader(code)
		case r.URL.Query().Has("sendInitialEvents"):
			w.WriteHeader(http.StatusBadRequest) // The client then lists.
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		default:
			_ = scheme.Codecs.LegacyCodec(corev1.SchemeGroupVersion).Encode(lists[resource], w) // The client lists again after an error.
		}
	}))
	t.Cleanup(server.Close)
	return kubernetes.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1})
}

func TestQuotasThatCannotBeListed(t *testing.T) {
	for _, c := range []struct {
		code          int
		before        string
		wantsWarnings int
	}{{http.StatusForbidden, "fits", 1}, {http.StatusInternalServerError, "have not been read yet", 0}} {
		t.Run(http.StatusText(c.code), func(t *testing.T) {
			t.Parallel()
			var status atomic.Int64
			status.Store(int64(c.code))
			a, client, working := NewAllocator(), quotaServer(t, &status), make(chan struct{})
			logger := ktesting.NewLogger(t, ktesting.NewConfig(ktesting.BufferLogs(true), ktesting.Verbosity(0)))
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			running.Go(func() {
				_ = a.Run(klog.NewContext(t.Context(), logger), client, func(ctx context.Context) error { // Only the test's end stops it.
					close(working)
					<-ctx.Done()
					return nil
				})
			})
			request, err := ParseRequest(podOf("pod", "gpumem=1"))
			if err != nil {
				t.Fatal(err)
			}
			await := func(want string) {
				t.Helper()
				var got string
				if wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
					got = "fits"
					if refusal := a.Check(request, "node", nil); refusal != nil {
						got = refusal.Reason
					}
					return strings.Contains(got, want), nil
				}) != nil {
					t.Fatalf("got %q, want %q", got, want)
				}
			}

			select {
			case <-working:
			case <-time.After(time.Minute):
				t.Fatal("the work has not begun")
			}
			await(c.before)
			if !a.MayHaveQuota("other") {
				t.Error("a namespace is said to have no quota, though none has been read")
			}
			status.Store(http.StatusOK)
			await("would exceed the ResourceQuota")
			log := logger.GetSink().(ktesting.Underlier).GetBuffer().String()
			if got := strings.Count(log, "resources: [resourcequotas], verbs: [list, watch]"); got != c.wantsWarnings {
				t.Errorf("the log names the missing rule %d times, want %d", got, c.wantsWarnings)
			}
		})
	}
}
