package e2e

import (
	"errors"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func dialSecurePort(m *harness.Master) error {
	connection, err := net.Dial("tcp", harness.Loopback(m.SecurePort))
	if err == nil {
		connection.Close()
	}
	return err
}

// awaitRefusal waits until nothing listens on the master's secure port.
func awaitRefusal(t *testing.T, m *harness.Master) {
	t.Helper()
	harness.Eventually(t, "connections to be refused", func() error {
		err := dialSecurePort(m)
		return harness.Unless(errors.Is(err, syscall.ECONNREFUSED), "the result is %v", err)
	})
}

// checkRestartRefuses is for a master whose load balancer has other masters to turn to.
func checkRestartRefuses(t *testing.T, m *harness.Master) {
	t.Helper()
	before := m.Status("apiserver").Since
	restart := harness.Launch(t, m.Command("restart", "apiserver"))
	for deadline := time.Now().Add(harness.Timeout); !errors.Is(dialSecurePort(m), syscall.ECONNREFUSED); time.Sleep(10 * time.Millisecond) {
		if status := m.Status("apiserver"); status.State == supervisor.Running && status.Since.After(before) || time.Now().After(deadline) {
			t.Fatal("the API server restarted and refused no connection")
		}
	}
	if restart.Wait() != 0 {
		t.Fatal(restart.Log())
	}
}

func TestRestartsRefuseNoConnection(t *testing.T) {
	t.Parallel()
	m, ledger := harness.New(t), &harness.Ledger{}
	const policy = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]\n"
	policyFile := m.Write("audit.yaml", policy)
	settings := func(more string) string {
		return m.Write("master.yaml", "apiserver: {args: {audit-policy-file: "+policyFile+", "+more+"}}")
	}
	m.StartReady("--config", settings(""))
	stopLoad := ledger.Load(t, m.Client())
	unnoticed := func(what string, change func()) {
		var calls harness.Calls
		trouble := ledger.During(t, func() { calls = harness.CallDuring(t, harness.Config(t, m.AdminKubeconfig()), change) })
		if failures := append(calls.Failures, trouble.Failures...); len(failures) > 0 {
			t.Errorf("%d requests failed during %s: %v", len(failures), what, errors.Join(failures...))
		}
		t.Logf("the longest wait during %s was %s", what, calls.LongestWait)
	}

	unnoticed("a restart", func() { m.CLI("restart", "apiserver") })
	unnoticed("a reload", func() {
		settings("event-ttl: 2h")
		harness.Contains(t, m.CLI("reload"), "apiserver")
	})
	stopLoad()
	ledger.Check(t, m.Client())

	// A server that is not coming back keeps nobody waiting.
	harness.Must(t, os.Remove(policyFile))
	if result := m.Try("restart", "apiserver"); result.Code == 0 {
		t.Fatal("the API server started without its audit policy")
	}
	awaitRefusal(t, m)
	m.Write("audit.yaml", policy)
	m.AwaitState("apiserver", supervisor.Running)
	m.AwaitReady()
	stopLoad = ledger.Load(t, m.Client())
	defer stopLoad()
	unnoticed("a restart after the recovery", func() { m.CLI("restart", "apiserver") })
}
