package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/master/master/test/harness"
)

func TestReadinessGatesThenSnapshotThenMarker(t *testing.T) {
	t.Parallel()
	var healthy atomic.Bool
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if !healthy.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer web.Close()
	m := harness.New(t)
	marker := m.Path("flags/ready")
	snapshots := func() int { return strings.Count(m.CLI("snapshot", "list", "-o", "yaml"), "reason: first-ready") }
	args := []string{"--simulated-nodes", "1", "--config", m.Write("master.yaml", fmt.Sprintf(`
readiness:
  gates:
    - nodes: 1
    - workload: {kind: Deployment, name: web}
    - url: %s/healthz?key=sesame
    - socket: %s
  snapshot: true
  markerFile: %s
`, web.URL, m.Path("r.sock"), marker))}
	m.StartReady(args...)
	m.CLI("wait", "--components-only", "--timeout", "0")
	said := awaitMissing(t, m, "Deployment web (it does not exist)", "/healthz (it answers 503", "r.sock (no such file")
	if strings.Contains(said, "sesame") {
		t.Errorf("the URL's query was shown: %s", said)
	}

	waiting := harness.Launch(t, m.Command("wait"))
	harness.Deploy(t, m.Client(), "web", 1)
	socket, err := net.Listen("unix", m.Path("r.sock"))
	harness.Must(t, err)
	runtime := &httptest.Server{Listener: socket, Config: &http.Server{}}
	runtime.Start()
	defer runtime.Close()
	waiting.AwaitLog("Waiting: " + web.URL + "/healthz (it answers 503 Service Unavailable)\n")
	if _, err := os.Stat(marker); err == nil || snapshots() != 0 {
		t.Error("there is a marker or a snapshot, with a gate still shut")
	}

	// A file is in the way of the marker's directory.
	obstacle := m.Write("flags", "")
	healthy.Store(true)
	waiting.AwaitLog("cannot write readiness.markerFile")
	if count := snapshots(); count != 1 {
		t.Errorf("there are %d snapshots before the marker", count)
	}
	harness.Must(t, os.Remove(obstacle))
	if code := waiting.Wait(); code != 0 {
		t.Fatalf("master wait: exit %d", code)
	}
	_, err = os.Stat(marker)
	harness.Must(t, err)

	// A reboot removes a marker under /run in the same way.
	m.Stop()
	harness.Must(t, os.Remove(marker))
	m.Start(args...)
	m.CLI("wait")
	if _, err := os.Stat(marker); err != nil || snapshots() != 1 {
		t.Errorf("after a restart there are %d snapshots, and the marker: %v", snapshots(), err)
	}
}
