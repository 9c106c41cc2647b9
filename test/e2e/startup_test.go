package e2e

import (
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestRefusedStarts(t *testing.T) {
	t.Parallel()
	running := harness.Run(t, "etcd")
	m := harness.New(t)
	notADirectory := m.Write("file", "")
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"--data-dir", running.Dir}, 1, fmt.Sprintf("in use by another master (process %d)", running.PID())},
		{[]string{"--data-dir", notADirectory}, 1, "--data-dir"},
		{[]string{"--secure-port", strconv.Itoa(running.StatusPort)}, 1, "choose another with --secure-port"},
		{[]string{"--status-port", strconv.Itoa(running.StatusPort)}, 1, "choose another with --status-port"},
		{[]string{"--config", m.Write("typo.yaml", "\nschedular: {}")}, 2, `typo.yaml:2: unknown key "schedular"; did you mean "scheduler"?`},
		{[]string{"--config", m.Path("absent.yaml")}, 2, "absent.yaml"},
		{[]string{"--no-such-flag"}, 2, "--help"},
		{[]string{"controllerz"}, 2, `did you mean "controllers"`},
		{[]string{"scheduler"}, 2, "--kubeconfig"},
		{[]string{"api", "--scheduler-arg", "v=2"}, 2, "the command line configures scheduler"},
		{[]string{"--feature-gates", "NoSuchGate=true"}, 2, "NoSuchGate"},
		{[]string{"--scheduler-arg", "feature-gates=ContextualLogging=true", "--controllers-arg", "feature-gates=ContextualLogging=false"}, 2, "make them agree"},
		{[]string{"--scheduler-arg", "leader-elect-resource-name=kube-controller-manager"}, 2, "both have the Lease"},
	} {
		m.Env = []string{"KUBERNETES_SERVICE_HOST="}
		result := harness.Finish(t, m.StartCommand(c.args...))
		if result.Code != c.code || !strings.Contains(result.Stderr, c.want) || strings.Count(result.Stderr, "\n") > 3 {
			t.Errorf("start %v: exit %d, want %d with a short message that has %q:\n%s", c.args, result.Code, c.code, c.want, result.Stderr)
		}
	}
	for _, command := range [][]string{{"status"}, {"wait", "--timeout", "0"}, {"kubectl", "get", "pods"}, {"kubeconfig", "ada"}} {
		if result := m.Try(command...); result.Code != 1 || !strings.Contains(result.Stderr, "--data-dir") {
			t.Errorf("%v with no master: %+v", command, result)
		}
	}
}

// Each start takes up the directory that the last, interrupted one left.
func TestSignalAtAnyMoment(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	serving := func() {
		harness.Eventually(t, "the API server to serve", func() error {
			connection, err := tls.Dial("tcp", harness.Loopback(m.SecurePort), &tls.Config{InsecureSkipVerify: true})
			if err == nil {
				connection.Close()
			}
			return err
		})
	}
	for _, moment := range []func(){
		func() { awaitInitialising(t, m) },
		func() { m.AwaitLog("etcd: Starting") },
		func() { m.AwaitLog("apiserver: Starting") },
		serving, // its post-start hooks are running
		func() { m.AwaitLog("controllers: Starting") },
		func() {
			m.AwaitReady()
			watch, err := m.Client().CoreV1().Pods("").Watch(t.Context(), metav1.ListOptions{})
			harness.Must(t, err)
			t.Cleanup(watch.Stop)
			for _, port := range []int{m.SecurePort, m.StatusPort} {
				silent, err := net.Dial("tcp", harness.Loopback(port))
				harness.Must(t, err)
				t.Cleanup(func() { silent.Close() })
			}
		},
	} {
		m.Start()
		moment()
		m.Stop()
	}
	if strings.Contains(m.Log(), "Would not stop") {
		t.Error("idle clients held up the shutdown")
	}
}

// awaitInitialising returns once the process has used 40 ms of CPU, when its
// packages are initialising and main has yet to run.
func awaitInitialising(t *testing.T, m *harness.Master) {
	harness.Eventually(t, "the process to have begun", func() error {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", m.PID()))
		if err != nil {
			return err
		}
		const userTicks = 13
		ticks, _ := strconv.Atoi(strings.Fields(string(stat))[userTicks])
		return harness.Unless(ticks >= 4, "it has used %d ticks", ticks)
	})
}

func TestExternalEtcdOverTLS(t *testing.T) {
	t.Parallel()
	store := pki.Store(t.TempDir())
	harness.Must(t, store.CreateAuthority(pki.EtcdCA))
	for _, leaf := range []pki.Leaf{{Name: "server", Hosts: []string{"127.0.0.1"}}, {Name: "client", User: "master"}} {
		leaf.Authority = pki.EtcdCA
		_, err := store.Ensure(leaf)
		harness.Must(t, err)
	}
	url, ca := "https://"+harness.Loopback(harness.Port(t)), store.CACert(pki.EtcdCA)

	m := harness.New(t)
	m.Start("--simulated-nodes", "1", "--etcd-servers", url, "--etcd-cafile", ca,
		"--etcd-certfile", store.LeafFile("client"), "--etcd-keyfile", store.LeafFile("client"))
	m.Await("apiserver", "to wait for etcd", func(status supervisor.Status) bool {
		return status.State == supervisor.Waiting && strings.Contains(status.Detail, "etcd does not answer")
	})

	harness.Run(t, "etcd", "--etcd-arg", "listen-client-urls="+url, "--etcd-arg", "advertise-client-urls="+url,
		"--etcd-arg", "cert-file="+store.LeafFile("server"), "--etcd-arg", "key-file="+store.LeafFile("server"),
		"--etcd-arg", "trusted-ca-file="+ca, "--etcd-arg", "client-cert-auth", "--etcd-arg", "enable-grpc-gateway=false")
	m.AwaitReady()
	harness.Deploy(t, m.Client(), "web", 1)
	if restarts := m.Status("apiserver").Restarts; restarts != 0 {
		t.Errorf("waiting for etcd counted as %d failures", restarts)
	}
	if _, err := os.Stat(filepath.Join(m.Dir, "etcd")); err == nil {
		t.Error("it made a datastore of its own too")
	}

	// A snapshot makes the external etcd's data embedded.
	m.Stop()
	m.CLI("snapshot", "save", m.Path("external.tar.gz"))
	m.CLI("snapshot", "restore", m.Path("external.tar.gz"))
	m.StartReady("--config", filepath.Join(m.Dir, "restored", "master.yaml"))
	m.AwaitState("etcd", supervisor.Running)
	harness.AwaitPods(t, m.Client(), "web", 1)
}

func TestAlteredOrMissingKeyIsRefused(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Start("api")
	m.AwaitLog("etcd: Running")
	m.Kill()
	key := filepath.Join(m.Dir, "pki", "encryption.yaml")
	original, err := os.ReadFile(key)
	harness.Must(t, err)
	harness.WriteFile(t, key, regexp.MustCompile(`secret: .{8}`).ReplaceAllString(string(original), "secret: AAAAAAAA"))
	expectExit(t, harness.Finish(t, m.StartCommand("api")), 1, key+" no longer holds the key")
	expectExit(t, m.Try("snapshot", "save", m.Path("snapshot")), 1, key+" no longer holds the key")

	harness.Must(t, os.Remove(key))
	result := harness.Finish(t, m.StartCommand("api"))
	if _, err := os.Stat(key); result.Code != 1 || err == nil {
		t.Errorf("a start without the encryption key: %+v", result)
	}
	harness.Contains(t, result.Stderr, key+" is missing")
}
