package e2e

import (
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/test/harness"
)

func TestWritesStopAndResume(t *testing.T) {
	t.Parallel()
	const quota, large = 16 << 20, 500 << 10
	m := harness.New(t)
	args := []string{"api", "--etcd-arg", "quota-backend-bytes=16777216", "--config", m.Write("master.yaml", "")}
	m.StartReady(args...)
	client := m.Client()
	var kept, bulk harness.Ledger
	refused := func(ledger *harness.Ledger, size int) {
		harness.Eventually(t, "a write to be refused", func() error {
			err := ledger.Write(t.Context(), client, size)
			return harness.Unless(err != nil && strings.Contains(err.Error(), "space exceeded"), "it got %v", err)
		})
	}
	accepted := func() {
		harness.Eventually(t, "a write to be accepted", func() error { return kept.Write(t.Context(), client, 10) })
		m.AwaitNoProblem("writes are refused")
	}
	accepted()

	// At first, reclaiming space may let a few more in.
	harness.Eventually(t, "the quota to be reached for good", func() error {
		refused(&bulk, large)
		report, err := m.Report()
		return harness.Unless(strings.Contains(strings.Join(report.Problems, ""), "reached its quota"), "%v %v", report.Problems, err)
	})
	m.Kill()
	m.StartReady(args...)
	m.AwaitProblem("reached its quota")
	refused(&kept, 10)
	bulk.Check(t, client)
	for _, name := range bulk.Names() {
		harness.Must(t, client.CoreV1().ConfigMaps("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	accepted()

	m.Write("master.yaml", "etcd: {minFreeSpace: 1Ei}")
	m.Signal(syscall.SIGHUP)
	m.AwaitProblem("too little free space")
	refused(&kept, 10)
	kept.Check(t, client)
	harness.Eventually(t, "the file to shrink", func() error {
		size, err := etcd.DatabaseSize(datadir.Dir(m.Dir))
		return harness.Unless(size < quota/2, "it has %s (%v)", size, err)
	})
	m.Write("master.yaml", "")
	m.Signal(syscall.SIGHUP)
	m.AwaitNoProblem("too little free space")
	accepted()
	kept.Check(t, client)
}

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	killRepeatedly(t, 4, "api")
}

// killRepeatedly alternates between kills during a start, the first included,
// and kills while writes are being acknowledged.
func killRepeatedly(t *testing.T, rounds int, args ...string) {
	m := harness.New(t)
	args = append(args, "--config", m.Write("master.yaml", "snapshots: {interval: 1s, keep: 2}"))
	var ledger harness.Ledger
	for round := range rounds {
		m.Start(args...)
		stop, longest := func() {}, 300*time.Millisecond
		if round%2 == 0 {
			m.AwaitLog("Starting")
			// Keys are made in the first tens of milliseconds, and the API server takes seconds.
			longest = 40 * time.Millisecond << (round / 2 % 8)
		} else {
			harness.Eventually(t, "the admin kubeconfig", func() error {
				m.RequireAlive()
				_, err := os.Stat(m.AdminKubeconfig())
				return err
			})
			stop = ledger.Load(t, m.Client())
			ledger.AwaitMore(t)
		}
		delay := rand.N(longest)
		t.Logf("round %d: killing after %s", round, delay)
		time.Sleep(delay)
		m.RequireAlive()
		m.Kill()
		stop()
	}
	m.StartReady(args...)
	ledger.Check(t, m.Client())
	t.Logf("%d writes were acknowledged", len(ledger.Names()))
}
