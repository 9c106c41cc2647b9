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
	const large = 500 << 10
	m := harness.New(t)
	args := []string{"api", "--etcd-arg", "quota-backend-bytes=16777216", "--config", m.Write("master.yaml", "")}
	m.StartReady(append(args, "--apiserver-arg", "etcd-compaction-interval=1s")...)
	client := m.Client()
	checkRoutineDefragmentation(t, m, large)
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
	m.Write("master.yaml", "")
	m.Signal(syscall.SIGHUP)
	m.AwaitNoProblem("too little free space")
	accepted()
	kept.Check(t, client)
}

func checkRoutineDefragmentation(t *testing.T, m *harness.Master, large int) {
	datastore, err := etcd.Dial(datadir.Dir(m.Dir))
	harness.Must(t, err)
	defer datastore.Close()
	awaitSize := func(what string, ok func(bytes int) bool) {
		harness.Eventually(t, "the database to "+what, func() error {
			status, err := datastore.Status(t.Context(), datastore.Endpoints()[0])
			if err != nil {
				return err
			}
			return harness.Unless(ok(int(status.DbSize)), "it has %d bytes", status.DbSize)
		})
	}
	var passing harness.Ledger
	for range 14 {
		harness.Must(t, passing.Write(t.Context(), m.Client(), large))
	}
	awaitSize("grow", func(bytes int) bool { return bytes > 14*large })
	m.CLI("kubectl", "delete", "configmaps", "--selector", "ledger")
	awaitSize("shrink", func(bytes int) bool { return bytes < 10*large })
	if strings.Contains(m.Log(), "writes are refused") {
		t.Error("it took an alarm to reclaim the space")
	}
}

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	killRepeatedly(t, 4, 40*time.Millisecond, "api")
}

// killRepeatedly alternates between kills during a start, the first included,
// and kills while writes are being acknowledged. The first comes within
// earliest, and later ones further into the start.
func killRepeatedly(t *testing.T, rounds int, earliest time.Duration, args ...string) {
	m := harness.New(t)
	args = append(args, "--config", m.Write("master.yaml", "snapshots: {interval: 1s, keep: 2}"))
	var ledger harness.Ledger
	for round := range rounds {
		m.Start(args...)
		stop, longest := func() {}, 300*time.Millisecond
		if round%2 == 0 {
			m.AwaitLog("Starting")
			longest = earliest << (round / 2 % 8)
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
