package e2e

import (
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// lowFileLimit leaves a master room to work, but none for as many idle connections.
const lowFileLimit = 640

func setFileLimit(t *testing.T, m *harness.Master, files int) {
	expectExit(t, harness.Finish(t, exec.Command("prlimit", "--pid", strconv.Itoa(m.PID()), fmt.Sprintf("--nofile=%d:", files))), 0)
}

// openIdleConnections opens lowFileLimit connections to a master's two ports.
func openIdleConnections(t *testing.T, m *harness.Master) (hangUp func()) {
	var idle []net.Conn
	for i := range lowFileLimit {
		connection, err := new(net.Dialer).DialContext(t.Context(), "tcp", harness.Loopback([]int{m.SecurePort, m.StatusPort}[i%2]))
		harness.Must(t, err)
		idle = append(idle, connection)
	}
	return func() {
		for _, connection := range idle {
			connection.Close()
		}
	}
}

func TestConnectionsLeaveRoomForEtcd(t *testing.T) {
	t.Parallel()
	m := harness.Run(t)
	client := m.Client()
	var ledger harness.Ledger
	harness.Must(t, ledger.Write(t.Context(), client, 10))
	// The servers close an idle connection after a while, so each step begins with new ones.
	connect := func() { t.Cleanup(openIdleConnections(t, m)) }

	// The limit falls below what is already open.
	connect()
	setFileLimit(t, m, lowFileLimit)
	m.AwaitProblem("file descriptors: connections are refused")

	for i := range 72 {
		if i%24 == 0 {
			connect()
		}
		harness.Must(t, ledger.Write(t.Context(), client, 1_000_000))
	}
	if segments, _ := filepath.Glob(filepath.Join(m.Dir, "etcd/member/wal/*.wal")); len(segments) < 2 {
		t.Errorf("the WAL has not been rotated: %v", segments)
	}

	// A restarted component makes new connections while others are refused.
	connect()
	before := m.Status("scheduler")
	m.CLI("restart", "scheduler")
	m.Await("scheduler", "to run again", func(status supervisor.Status) bool {
		return status.Restarts > before.Restarts && status.State == supervisor.Running
	})
	harness.Contains(t, m.CLI("status"), "limit of 640", "LimitNOFILE")
	if m.Status("etcd").Restarts > 0 {
		t.Error("the shortage has restarted etcd")
	}

	setFileLimit(t, m, 4*lowFileLimit)
	m.CLI("kubectl", "get", "namespaces")
}
