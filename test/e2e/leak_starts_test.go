package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const mebibyte = 1 << 20

// noise is how much two measurements of one process may differ.
var noise = holdings{goroutines: 3, descriptors: 4, liveHeap: 10 * mebibyte}

var profileRecord = regexp.MustCompile(`(?m)^(\d+) @.*\n(?:# labels: .*"master":"([a-z-]+)/(\d+)")?`)

// measureLeftovers is measureHoldings without the goroutines of attempts that are still running.
func measureLeftovers(t *testing.T, m *harness.Master, fetch func(path string) string) (left holdings, profile string) {
	left = measureHoldings(t, m, fetch)
	profile = fetch("goroutine?debug=1")
	newest, counts := map[string]int{}, map[int]int{}
	left.goroutines = 0
	for _, record := range profileRecord.FindAllStringSubmatch(profile, -1) {
		count, _ := strconv.Atoi(record[1])
		attempt, _ := strconv.Atoi(record[3])
		left.goroutines += count
		counts[attempt] += count
		newest[record[2]] = max(newest[record[2]], attempt)
	}
	report, err := m.Report()
	harness.Must(t, err)
	for _, status := range report.Components {
		if attempt := newest[status.Name]; attempt > 0 && status.State.Ready() {
			left.goroutines -= counts[attempt]
			profile = regexp.MustCompile(fmt.Sprintf(`(?m)^.*\n# labels: .*"%s/%d".*\n(#.*\n)*\n?`, status.Name, attempt)).ReplaceAllString(profile, "")
		}
	}
	return left, profile
}

// checkLeak repeats a start that fails or is cancelled. Each may leave no more than allowed behind.
func checkLeak(t *testing.T, m *harness.Master, repeats int, allowed holdings, start func()) {
	t.Helper()
	// The first start also makes what lasts as long as the process.
	start()
	fetch := profiler(t, m)
	first, _ := measureLeftovers(t, m, fetch)
	steady := 0
	harness.Eventually(t, "the process to settle", func() error {
		now, _ := measureLeftovers(t, m, fetch)
		if steady++; now.goroutines < first.goroutines || now.descriptors < first.descriptors || now.liveHeap < first.liveHeap-mebibyte {
			first, steady = now, 0
		}
		return harness.Unless(steady >= 3, "it is at %+v", now)
	})
	for range repeats {
		start()
	}
	var growth holdings
	harness.Eventually(t, fmt.Sprintf("%d starts to have left at most %+v each", repeats, allowed), func() error {
		now, profile := measureLeftovers(t, m, fetch)
		growth = holdings{now.goroutines - first.goroutines, now.descriptors - first.descriptors, now.liveHeap - first.liveHeap}
		return harness.Unless(growth.goroutines <= repeats*allowed.goroutines+noise.goroutines &&
			growth.descriptors <= repeats*allowed.descriptors+noise.descriptors &&
			growth.liveHeap <= repeats*allowed.liveHeap+noise.liveHeap, "together they left %+v\n%s", growth, profile)
	})
	t.Logf("%d starts left %+v", repeats, growth)
}

// requestRestart ends a component's attempt, or its backoff, and returns once the next attempt has begun.
func requestRestart(t *testing.T, m *harness.Master, component string) supervisor.Status {
	before, err := control.Client{Dir: datadir.Dir(m.Dir)}.Restart(t.Context(), component)
	harness.Must(t, err)
	return m.Await(component, "to start again", func(status supervisor.Status) bool { return status.Restarts > before.Restarts })
}

// failStart restarts a component, and waits for the start to fail with a cause.
func failStart(t *testing.T, m *harness.Master, component, cause string) {
	requestRestart(t, m, component)
	if status := m.AwaitState(component, supervisor.Backoff); !strings.Contains(status.LastError, cause) {
		t.Fatalf("%s failed with %q, want %q", component, status.LastError, cause)
	}
}

// With these settings, only the test begins an attempt.
const leakSettings = `
status: {profiling: true}
supervisor: {initialBackoff: 1h, maxBackoff: 1h}
`

// The allowances are for what upstream's constructors drop when they fail. docs/failures.md lists it.
func checkFailedStarts(t *testing.T, repeats int) {
	for _, stage := range []struct {
		name, component, settings, cause string
		portTaken                        bool
		allowed                          holdings
	}{
		{name: "etcd begins to serve", component: "etcd", cause: "address already in use",
			settings: "etcd: {args: {listen-metrics-urls: 'http://STATUS_PORT'}}"},
		{name: "apiserver listens", component: "apiserver", cause: "address already in use", portTaken: true,
			settings: "apiserver: {args: {audit-log-path: /dev/null/audit.log}}"},
		{name: "apiserver is configured", component: "apiserver", cause: "ensureLogFile", allowed: holdings{goroutines: 2},
			settings: "apiserver: {args: {audit-log-path: /dev/null/audit.log}}"},
		{name: "apiserver is built", component: "apiserver", cause: "endpoint reconciler", allowed: holdings{28, 4, 3 * mebibyte},
			settings: "apiserver: {args: {endpoint-reconciler-type: lease}}"},
		{name: "apiserver begins to serve", component: "apiserver", cause: "http2", allowed: holdings{21, 0, 3 * mebibyte},
			settings: "apiserver: {args: {tls-cipher-suites: TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384}}"},
	} {
		t.Run(stage.name, func(t *testing.T) {
			t.Parallel()
			m := harness.NewFaulty(t)
			settings := strings.ReplaceAll(stage.settings, "STATUS_PORT", harness.Loopback(m.StatusPort))
			m.Start("etcd", "apiserver", "--config", m.Write("master.yaml", leakSettings+settings))
			m.AwaitState(stage.component, supervisor.Backoff)
			if stage.portTaken {
				var taken net.Listener
				harness.Eventually(t, "master to give up the port", func() (err error) {
					taken, err = net.Listen("tcp", harness.Loopback(m.SecurePort))
					return err
				})
				defer taken.Close()
			}
			checkLeak(t, m, repeats, stage.allowed, func() { failStart(t, m, stage.component, stage.cause) })
		})
	}

	t.Run("apiserver is restarted while starting", func(t *testing.T) {
		t.Parallel()
		m := harness.NewFaulty(t)
		m.StartReady("etcd", "apiserver", "--config", m.Write("master.yaml", leakSettings))
		// A start that outlasts its grace leaves these goroutines, and frees its memory after 30 s.
		checkLeak(t, m, repeats, holdings{goroutines: 6}, func() {
			requestRestart(t, m, "apiserver")
			m.Await("apiserver", "to have found etcd", func(status supervisor.Status) bool {
				return status.State == supervisor.Starting || status.State == supervisor.Running
			})
			requestRestart(t, m, "apiserver")
			m.AwaitReady()
		})
	})

	t.Run("under a Lease", func(t *testing.T) {
		t.Parallel()
		checkFailedStartsUnderALease(t, repeats)
	})
}

func checkFailedStartsUnderALease(t *testing.T, repeats int) {
	m := harness.NewFaulty(t)
	m.Write("scheduler.yaml", `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- {schedulerName: default-scheduler, plugins: {filter: {enabled: [{name: Faulty}]}}}
- {schedulerName: second, plugins: {filter: {enabled: [{name: Faulty}]}}}
`)
	m.StartReady("--config", m.Write("master.yaml", leakSettings+"scheduler: {configFile: scheduler.yaml}"))

	t.Run("reloads", func(t *testing.T) {
		m := m.In(t)
		checkLeak(t, m, 2*repeats, holdings{}, func() {
			before := strings.Count(m.Log(), "Reloaded")
			m.Signal(syscall.SIGHUP)
			harness.Eventually(t, "the reload", func() error {
				return harness.Unless(strings.Count(m.Log(), "Reloaded") > before, "it is not in the log")
			})
		})
	})

	for _, stage := range []struct {
		component, place, fault string
		allowed                 holdings
	}{
		{"controllers", "build", "error", holdings{goroutines: 1}},
		{"controllers", "build", "panic", holdings{goroutines: 1}},
		{"controllers", "slow-build", "restart", holdings{goroutines: 1}},
		{"scheduler", "factory-of-second", "error", holdings{goroutines: 1}},
		{"scheduler", "factory-of-second", "panic", holdings{goroutines: 1}},
		{"scheduler", "slow-factory", "restart", holdings{goroutines: 1}},
	} {
		t.Run(fmt.Sprintf("%s %s in %s", stage.component, stage.fault, stage.place), func(t *testing.T) {
			m := m.In(t)
			checkLeak(t, m, repeats, stage.allowed, func() {
				m.Inject(stage.place, stage.fault)
				if stage.fault != "restart" {
					failStart(t, m, stage.component, "injected at "+stage.place)
					return
				}
				requestRestart(t, m, stage.component)
				harness.Eventually(t, "the start to stall", func() error {
					_, err := os.Stat(m.Path("faults/" + stage.place))
					return harness.Unless(errors.Is(err, fs.ErrNotExist), "it has not reached %s", stage.place)
				})
				requestRestart(t, m, stage.component)
				m.AwaitState(stage.component, supervisor.Running)
			})
		})
	}
}

func TestFailedStartsLeakLittle(t *testing.T) {
	t.Parallel()
	checkFailedStarts(t, 2)
}
