package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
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
	refused := func() {
		harness.Eventually(t, "a write to be refused", func() error {
			err := kept.Write(t.Context(), client, 10)
			return harness.Unless(err != nil && strings.Contains(err.Error(), "space exceeded"), "it got %v", err)
		})
	}
	accepted := func() {
		harness.Eventually(t, "a write to be accepted", func() error { return kept.Write(t.Context(), client, 10) })
		m.AwaitNoProblem("writes are refused")
	}
	accepted()

	// History alone fills the quota before the API server compacts, and writes go on with no help.
	m.Kill()
	m.StartReady(args...)
	for range 60 {
		harness.Eventually(t, "an update", func() error {
			churn := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: kept.Names()[0], Labels: map[string]string{"ledger": "true"}}}
			churn.Data = map[string]string{"data": strings.Repeat("x", large) + fmt.Sprint(rand.Int())}
			_, err := client.CoreV1().ConfigMaps("default").Update(t.Context(), churn, metav1.UpdateOptions{})
			return err
		})
	}

	// Reclaiming cannot help a quota that is below the live data, and a start gets by without writes.
	for range 16 {
		harness.Eventually(t, "a large write", func() error { return bulk.Write(t.Context(), client, large) })
	}
	m.Kill()
	m.StartReady(append(args, "--etcd-arg", "quota-backend-bytes=8000000")...)
	m.AwaitProblem("reached its quota")
	refused()
	bulk.Check(t, client)
	for _, name := range bulk.Names() {
		harness.Must(t, client.CoreV1().ConfigMaps("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	accepted()

	m.Write("master.yaml", "etcd: {minFreeSpace: 1Ei}")
	m.Signal(syscall.SIGHUP)
	m.AwaitProblem("too little free space")
	refused()
	kept.Check(t, client)
	m.Write("master.yaml", "")
	m.Signal(syscall.SIGHUP)
	m.AwaitNoProblem("too little free space")
	accepted()
	kept.Check(t, client)
}

func checkRoutineDefragmentation(t *testing.T, m *harness.Master, large int) {
	etcd, err := datastore.Dial(datadir.Dir(m.Dir))
	harness.Must(t, err)
	defer etcd.Close()
	awaitSize := func(what string, ok func(bytes int) bool) (size int) {
		harness.Eventually(t, "the database to "+what, func() error {
			status, err := etcd.Status(t.Context(), etcd.Endpoints()[0])
			if err != nil {
				return err
			}
			size = int(status.DbSize)
			return harness.Unless(ok(size), "it has %d bytes", size)
		})
		return size
	}
	var passing harness.Ledger
	for range 14 {
		harness.Must(t, passing.Write(t.Context(), m.Client(), large))
	}
	grown := awaitSize("grow", func(bytes int) bool { return bytes > 14*large })
	m.CLI("kubectl", "delete", "configmaps", "--selector", "ledger")
	awaitSize("shrink", func(bytes int) bool { return bytes < grown*3/4 })
	if strings.Contains(m.Log(), "writes are refused") {
		t.Error("it took an alarm to reclaim the space")
	}
}

func TestKilledUnderLoad(t *testing.T) {
	t.Parallel()
	killRepeatedly(t, 4, 40*time.Millisecond, "api")
}

// killRepeatedly alternates between killing master during a start, including the
// first start, and while writes are being acknowledged. The first kill comes
// within earliest, and later kills come further into the start.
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
