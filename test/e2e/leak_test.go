package e2e

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/master/master/test/harness"
)

// holdings are the resources that a process could leak.
type holdings struct{ goroutines, descriptors, liveHeap int }

// profiler returns a function that fetches profiles over one connection, because
// each further connection would count as a leak.
func profiler(t *testing.T, m *harness.Master) func(path string) string {
	client, err := rest.HTTPClientFor(harness.Config(t, m.AdminKubeconfig()))
	harness.Must(t, err)
	return func(path string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+harness.Loopback(m.StatusPort)+"/debug/pprof/"+path, nil)
		harness.Must(t, err)
		response, err := client.Do(request)
		harness.Must(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		harness.Must(t, err)
		return string(body)
	}
}

func measureHoldings(t *testing.T, m *harness.Master, fetch func(path string) string) holdings {
	profiled := func(path, pattern string) int {
		body := fetch(path)
		match := regexp.MustCompile(pattern).FindStringSubmatch(body)
		if match == nil {
			t.Fatalf("%s has no %s: %.200s", path, pattern, body)
		}
		value, _ := strconv.Atoi(match[1])
		return value
	}
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", m.PID()))
	harness.Must(t, err)
	return holdings{profiled("goroutine?debug=1", `total (\d+)`), len(descriptors), profiled("heap?gc=1&debug=1", `# HeapAlloc = (\d+)`)}
}

func (h holdings) within(percent int, of holdings) bool {
	near := func(now, then int) bool { return now*100 <= then*(100+percent) }
	return near(h.goroutines, of.goroutines) && near(h.descriptors, of.descriptors) && near(h.liveHeap, of.liveHeap)
}

// settledHoldings waits until resource use stops falling after a restart. An
// earlier baseline would be too high to reveal a leak.
func settledHoldings(t *testing.T, m *harness.Master, fetch func(path string) string) holdings {
	least, steady := measureHoldings(t, m, fetch), 0
	harness.Eventually(t, "the process to settle", func() error {
		now := measureHoldings(t, m, fetch)
		if steady++; !least.within(1, now) {
			steady = 0
		}
		least = now
		return harness.Unless(steady >= 5, "it is at %+v", now)
	})
	return least
}

func checkRestartsLeakNothing(t *testing.T, restarts int) {
	m := harness.New(t)
	m.StartReady("--simulated-nodes", "2", "--config", m.Write("master.yaml", "status: {profiling: true}"))
	harness.Deploy(t, m.Client(), "web", 5)
	restartEach := func() {
		for _, component := range []string{"etcd", "apiserver", "controllers", "scheduler", "simulated-nodes"} {
			m.CLI("restart", component)
		}
		m.AwaitReady()
	}
	restartEach()
	fetch := profiler(t, m)
	first := settledHoldings(t, m, fetch)
	for range restarts - 1 {
		restartEach()
	}
	var last holdings
	harness.Eventually(t, fmt.Sprintf("the process to be back within 10%% of %+v", first), func() error {
		last = measureHoldings(t, m, fetch)
		return harness.Unless(last.within(10, first), "it is at %+v", last)
	})
	t.Logf("after one restart of each component %+v, after %d %+v", first, restarts, last)
	harness.Deploy(t, m.Client(), "after", 1)
}

func TestRestartsLeakNothing(t *testing.T) {
	t.Parallel()
	checkRestartsLeakNothing(t, 3)
}
