package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestDataLostUnderARunningMaster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	args := []string{"api", "--config", m.Write("master.yaml", "")}
	m.StartReady(args...)
	client, data := m.Client(), datadir.Dir(m.Dir).Etcd()
	var ledger harness.Ledger
	accepted := func() {
		harness.Eventually(t, "a write to be accepted", func() error { return ledger.Write(t.Context(), client, 10) })
	}
	refused := func() {
		t.Helper()
		if err := ledger.Write(t.Context(), client, 10); err == nil || !strings.Contains(err.Error(), "writes are refused") {
			t.Fatalf("the first write after the loss: %v", err)
		}
	}
	accepted()

	harness.Must(t, os.Rename(data, m.Path("moved")))
	refused()
	m.AwaitProblem("move them back")
	harness.Must(t, os.Rename(m.Path("moved"), data))
	accepted()
	m.AwaitNoProblem("writes are refused")
	m.AwaitState("etcd", supervisor.Running)

	// A snapshot must come from etcd, and not from whatever is in the database's place.
	harness.Must(t, os.Rename(harness.WriteFile(t, m.Path("impostor"), "not a database"), filepath.Join(data, "member/snap/db")))
	refused()
	m.AwaitProblem("has been replaced")
	m.CLI("snapshot", "save", m.Path("replaced"))

	harness.Must(t, os.RemoveAll(data))
	refused()
	m.AwaitProblem("The data is saved in the newest rescue snapshot")
	harness.Contains(t, m.CLI("status"), "has been deleted or moved", "master snapshot restore")
	for _, port := range []int{m.StatusPort, m.SecurePort} {
		harness.Eventually(t, "/readyz to fail", func() error {
			code, body := m.GetFrom(port, "/readyz", harness.Config(t, m.AdminKubeconfig()))
			return harness.Unless(code >= http.StatusInternalServerError && strings.Contains(body, "[-]etcd"), "%d %s", code, body)
		})
	}

	// A reload that restarts the component leaves the only copy open.
	m.Write("master.yaml", "etcd: {minFreeSpace: 129Mi}")
	m.Signal(syscall.SIGHUP)
	m.Await("etcd", "to restart", func(status supervisor.Status) bool { return status.Restarts > 0 && status.State == supervisor.Waiting })
	refused()
	ledger.Check(t, client)
	m.CLI("snapshot", "save", m.Path("manual"))
	m.Stop()
	expectExit(t, m.Try("snapshot", "save", m.Path("late")), 1, "no running etcd has it open")

	rescues := snapshotsTaken(t, m, snapshot.Rescue)
	m.CLI("snapshot", "restore", rescues[len(rescues)-1].File)
	m.StartReady(args...)
	ledger.Check(t, m.Client())
}

func TestAnEmptiedWALIsNamed(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "etcd")
	m.Stop()
	segments, _ := filepath.Glob(filepath.Join(m.Dir, "etcd/member/wal/*.wal"))
	for _, size := range []int64{20, 0} {
		harness.Must(t, os.Truncate(segments[0], size))
		m.Start("etcd")
		status := m.Await("etcd", "to be retried", func(status supervisor.Status) bool { return status.Restarts > 1 })
		harness.Contains(t, status.LastError, "write-ahead log", "is damaged")
		m.Stop()
	}
	// This is the remedy that the message names.
	m.CLI("snapshot", "save", m.Path("kept"))
	m.CLI("snapshot", "restore", m.Path("kept"))
	m.StartReady("etcd")
}
