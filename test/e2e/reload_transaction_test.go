package e2e

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/test/harness"
)

// requireReload runs `master reload`, checks its exit code, and returns what it printed.
func requireReload(t *testing.T, m *harness.Master, code int) string {
	t.Helper()
	result := m.Try("reload")
	if result.Code != code {
		t.Fatalf("master reload: want exit %d, got %+v", code, result)
	}
	return result.Stdout + result.Stderr
}

// requireAllReady does not wait: a reload that has returned has done the waiting.
func requireAllReady(t *testing.T, m *harness.Master) {
	t.Helper()
	report, err := m.Report()
	harness.Must(t, err)
	for _, status := range report.Components {
		if !status.State.Ready() {
			t.Errorf("after the reload returned: %+v", status)
		}
	}
}

func TestReloadIsATransaction(t *testing.T) {
	t.Parallel()
	m := harness.NewFaulty(t)
	if result := m.Try("reload"); result.Code != 1 || !strings.Contains(result.Stderr, "not running") {
		t.Errorf("with no master: %+v", result)
	}
	const (
		base  = "supervisor: {unhealthyTimeout: 15s}\nwithout: [controllers]\nscheduler: {configFile: scheduler.yaml}\n"
		usual = schedulerHeader + "profiles: [{schedulerName: usual}]\n"
	)
	m.Write("scheduler.yaml", usual)
	m.StartReady("--config", m.Write("master.yaml", base))
	requireAllReady(t, m)
	harness.Contains(t, requireReload(t, m, 0), "No component had to restart")

	t.Log("it returns once the change is in force")
	const working = base + "apiserver: {args: {runtime-config: batch/v1=false}}\n"
	m.Write("master.yaml", working)
	harness.Contains(t, requireReload(t, m, 0), "Started with new settings: apiserver.")
	requireAllReady(t, m)
	requireWorkingSettings := func() {
		t.Helper()
		groups := m.CLI("kubectl", "get", "--raw", "/apis")
		if strings.Contains(groups, `"batch/v1"`) || !strings.Contains(groups, "coordination.k8s.io") {
			t.Errorf("the API server does not have the working settings: %s", groups)
		}
	}
	requireWorkingSettings()

	t.Log("what only a start can find is undone, after SIGHUP too")
	notADirectory := m.Write("file", "")
	policy := m.Write("policy.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: None}]")
	m.Write("master.yaml", base+fmt.Sprintf("apiserver: {args: {audit-policy-file: %s, audit-log-path: %s/audit.log}}", policy, notADirectory))
	harness.Contains(t, requireReload(t, m, 1), "was undone", "apiserver failed", "not a directory")
	requireAllReady(t, m)
	requireWorkingSettings()
	harness.Contains(t, m.CLI("status"), "a reload failed and was undone", "the next start would use")
	if last, _ := os.ReadFile(datadir.Dir(m.Dir).LastConfig()); !strings.Contains(string(last), "batch/v1=false") {
		t.Errorf("snapshots would carry the settings that failed:\n%s", last)
	}
	reload(t, m, "the previous settings are in force again")
	requireWorkingSettings()

	t.Log("so is a change that starts well and cuts off another component")
	m.Write("master.yaml", base+"apiserver: {args: {client-ca-file: "+pki.Store(datadir.Dir(m.Dir).PKI()).CACert(pki.EtcdCA)+"}}")
	harness.Contains(t, requireReload(t, m, 1), "has not worked for")
	requireAllReady(t, m)
	requireWorkingSettings()

	t.Log("and a change within a file, of which the operator has no other copy")
	m.Write("master.yaml", working)
	m.Write("scheduler.yaml", usual+"clientConnection: {kubeconfig: "+m.EditKubeconfig("nobody.kubeconfig", m.AdminKubeconfig(),
		func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			cluster.Server = "https://" + harness.Loopback(harness.Port(t))
		})+"}\n")
	harness.Contains(t, requireReload(t, m, 1), "scheduler has not worked", "uses the earlier content of "+m.Path("scheduler.yaml"))
	requireAllReady(t, m)
	m.Write("scheduler.yaml", usual)
	requireReload(t, m, 0)
	if status := m.CLI("status"); strings.Contains(status, "undone") {
		t.Errorf("after a good reload:\n%s", status)
	}

	t.Log("it compares with what the running attempt read")
	m.Write("scheduler.yaml", usual+"parallelism: 3\n")
	m.CLI("restart", "scheduler")
	harness.Contains(t, requireReload(t, m, 0), "No component had to restart")
	m.Write("scheduler.yaml", usual+"parallelism: 4\n")
	m.CLI("restart", "scheduler")
	m.Write("scheduler.yaml", usual+"parallelism: 3\n")
	harness.Contains(t, requireReload(t, m, 0), "Started with new settings: scheduler.")

	t.Log("files that would block, and faults in a component's checks, are refused")
	before := restartCounts(t, m)
	harness.Must(t, syscall.Mkfifo(m.Path("pipe"), 0o600))
	for settings, want := range map[string]string{
		base + "apiserver: {args: {token-auth-file: " + m.Path("pipe") + "}}": "is a pipe",
		base + "apiserver: {args: {audit-policy-file: /dev/zero}}":            "is a device",
		base + "clientConnection: {kubeconfig: pipe}":                         "is a pipe",
		strings.Replace(base, "scheduler.yaml", "pipe", 1):                    "is a pipe",
	} {
		m.Write("master.yaml", settings)
		harness.Contains(t, requireReload(t, m, 2), want)
	}
	m.Write("master.yaml", working)
	for _, kind := range []string{"panic", "fatal"} {
		m.Inject("verify", kind)
		harness.Contains(t, requireReload(t, m, 2), "writer: ", "injected at verify")
		m.Inject("verify", kind)
		if result := m.Try("config", "validate"); result.Code != 2 || !strings.Contains(result.Stderr, "master: writer: ") {
			t.Errorf("config validate with a %s in Verify: %+v", kind, result)
		}
		// The first call only looks for the component's Lease, so the reload goes on.
		m.Inject("configure", kind)
		requireReload(t, m, 0)
	}
	requireOnlyRestarted(t, m, before)

	t.Log("a panic during a stop is logged")
	m.Inject("stop", "panic")
	m.CLI("restart", "writer")
	m.AwaitLog("writer: Panicked while stopping")
	harness.Contains(t, m.Log(), "injected at stop", "main.strike")

	m.Stop()
	m.Inject("configure", "fatal")
	m.StartReady("--config", m.Path("master.yaml"))
}
