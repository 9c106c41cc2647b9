package e2e

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// listenAsSystemd returns a function that waits for a notification.
func listenAsSystemd(t *testing.T, m *harness.Master) (await func(text string)) {
	// The socket is not under t.TempDir, whose path may be too long for a socket address.
	dir, err := os.MkdirTemp("", "notify")
	harness.Must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	socket, err := net.ListenPacket("unixgram", filepath.Join(dir, "socket"))
	harness.Must(t, err)
	t.Cleanup(func() { socket.Close() })
	m.Env = append(m.Env, "NOTIFY_SOCKET="+socket.LocalAddr().String(), "WATCHDOG_USEC=3000000")
	return func(text string) {
		t.Helper()
		harness.Must(t, socket.SetReadDeadline(time.Now().Add(harness.Timeout)))
		for message := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(message)
			if err != nil {
				t.Fatalf("waiting for %s: %v", text, err)
			}
			if strings.Contains(string(message[:n]), text) {
				return
			}
		}
	}
}

func TestSystemdHearsOfTheAPIServerAlone(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	await := listenAsSystemd(t, m)
	m.Start("api", "scheduler", "--scheduler-arg", "no-such-flag=1")
	await("READY=1")
	harness.Must(t, m.Client().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
	await("apiserver Running, scheduler Backoff")
	await("WATCHDOG=1")

	unit := harness.New(t)
	await = listenAsSystemd(t, unit)
	unit.Start("scheduler", "--scheduler-arg", "no-such-flag=1", "--kubeconfig", m.AdminKubeconfig())
	await("READY=1")
}

func TestReload(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("scheduler.yaml", schedulerHeader)
	const base = "scheduler: {configFile: scheduler.yaml}\nwithout: [controllers]\n"
	m.StartReady("--config", m.Write("master.yaml", base+"with: [namespace-security]"))
	before := restartCounts(t, m)

	for settings, want := range map[string]string{
		"schedular: {}":                            "unknown key",
		"apiserver: {args: {no-such-flag: 1}}":     "no-such-flag",
		"logging: {format: json}":                  "needs a restart",
		"featureGates: {ContextualLogging: false}": "restart master",
		"namespaceSecurity: {uidRange: everything}\nwith: [namespace-security]": "FIRST-LAST/SIZE",
	} {
		m.Write("master.yaml", base+settings)
		reload(t, m, "Reload refused")
		harness.Contains(t, m.CLI("status"), want, "namespace-security")
	}

	m.Write("master.yaml", "# The lines have moved.\n"+base+"simulatedNodes: {count: 1}")
	reload(t, m, "Reloaded")
	m.AwaitState("simulated-nodes", supervisor.Running)
	if status := m.CLI("status"); strings.Contains(status, "namespace-security") || strings.Contains(status, "refused") {
		t.Errorf("after a good reload:\n%s", status)
	}
	if holder := m.CLI("kubectl", "get", "lease", "-n", "kube-system", "master-namespace-security", "-o", "jsonpath={.spec.holderIdentity}"); holder != "" {
		t.Errorf("a removed component left its Lease held by %s", holder)
	}
	requireOnlyRestarted(t, m, before)

	scheduler := m.Status("scheduler")
	m.Write("scheduler.yaml", schedulerHeader+"parallelism: 4\n")
	reload(t, m, "Reloaded")
	m.AwaitRestart(scheduler)
	requireOnlyRestarted(t, m, before, "scheduler")
}

func TestSecondSchedulerManifest(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "--simulated-nodes", "1")
	settings, token := m.ApplySecondScheduler()
	m.CLI("kubectl", "-n", "second-scheduler", "rollout", "status", "deployment/scheduler")
	replicas := []*harness.Master{harness.New(t), harness.New(t)}
	for i, state := range []supervisor.State{supervisor.Running, supervisor.Standby} {
		kubeconfig := replicas[i].EditKubeconfig("kubeconfig", m.AdminKubeconfig(), func(_ *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) {
			*auth = clientcmdapi.AuthInfo{Token: token}
		})
		replicas[i].Start("--config", settings, "--bind-address", "127.0.0.1", "--kubeconfig", kubeconfig)
		if lease := replicas[i].AwaitState("scheduler", state).Lease; lease.Namespace != "second-scheduler" {
			t.Errorf("its Lease is %+v", lease)
		}
	}
	for i, name := range []string{"first", "after-handover"} {
		pod := harness.Pod(name)
		pod.Spec.SchedulerName = "second-scheduler"
		harness.CreatePod(t, m.Client(), pod)
		harness.AwaitPods(t, m.Client(), name, 1)
		if replicas[i].Stop(); strings.Contains(replicas[i].Log(), "forbidden") {
			t.Errorf("the manifest lacks a right:\n%s", replicas[i].Log())
		}
	}
}
