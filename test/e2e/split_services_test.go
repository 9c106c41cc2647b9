package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/test/harness"
)

// movable is a master behind a load balancer, under load, whose etcd and API server a test moves.
type movable struct {
	*haMaster
	t                            *testing.T
	apiPort, etcdPort, gatewayAt int
	client                       kubernetes.Interface
	ledger                       *harness.Ledger
}

func newMovable(t *testing.T) *movable {
	endpoint, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	m := &movable{
		haMaster: &haMaster{Master: harness.New(t), peerPort: harness.Port(t)}, t: t, ledger: &harness.Ledger{},
		apiPort: harness.Port(t), etcdPort: harness.Ports(t, 2), gatewayAt: harness.Port(t),
	}
	// The master comes first, so the unit gets requests only once the master refuses them.
	haBalance(t, endpoint, []string{harness.Loopback(m.SecurePort), harness.Loopback(m.apiPort)})
	m.args = []string{"--endpoint", endpoint.Addr().String(), "--peer-port", strconv.Itoa(m.peerPort), "--config", m.configure()}
	// etcd/ is a link, as it is when etcd has a disk of its own.
	harness.Must(t, os.MkdirAll(m.Dir, 0o700))
	harness.Must(t, os.Symlink(t.TempDir(), filepath.Join(m.Dir, "etcd")))
	m.StartReady(m.args...)
	config := harness.Config(t, m.Kubeconfig("ada", "system:masters"))
	m.client = kubernetes.NewForConfigOrDie(config)
	config.QPS, config.Burst = 30, 1 // this leaves some CPU for the programs that start
	m.CLI("kubectl", "create", "secret", "generic", "old", "--from-literal=key=before")
	m.ledger.Load(t, kubernetes.NewForConfigOrDie(config))
	return m
}

func (m *movable) configure(without ...string) string {
	return m.Write("master.yaml", fmt.Sprintf("simulatedNodes: {count: 1}\netcd: {clientPort: %d}\nwithout: [%s]", m.gatewayAt, strings.Join(without, ", ")))
}

func (m *movable) reloadWithout(components ...string) {
	m.t.Helper()
	m.configure(components...)
	if result := m.Try("reload"); result.Code != 0 || strings.Contains(result.Stderr, "failed") {
		m.t.Fatalf("the reload without %v: %+v", components, result)
	}
}

func (m *movable) refuse(want string, args ...string) {
	m.t.Helper()
	if result := m.Try(args...); result.Code != 2 || !strings.Contains(result.Stderr, want) {
		m.t.Errorf("%v should be refused with %q: %+v", args, want, result)
	}
}

// unnoticed fails the test if any request fails during a change.
func (m *movable) unnoticed(what string, change func()) {
	m.t.Helper()
	if failures := m.ledger.During(m.t, change).Failures; len(failures) > 0 {
		m.t.Errorf("%d requests failed while %s: %v", len(failures), what, failures[0])
	}
}

// works checks that nothing is lost, and that the master's components and commands work.
func (m *movable) works(app string) {
	m.t.Helper()
	m.ledger.AwaitMore(m.t)
	m.AwaitReady()
	harness.Deploy(m.t, m.client, app, 1)
	m.ledger.Check(m.t, m.client)
	harness.Contains(m.t, m.CLI("kubectl", "get", "secret", "old", "-o", "go-template={{.data.key|base64decode}}"), "before")
	m.CLI("config", "validate", "--config", m.Path("master.yaml"))
}

func (m *movable) retire(unit *harness.Process, dir string) {
	m.t.Helper()
	unit.Terminate()
	m.CLI("retire", dir)
	if left, _ := filepath.Glob(dir + "/*"); len(left) > 0 {
		m.t.Errorf("retiring has left %v", left)
	}
}

func (m *movable) requireNoUnits() {
	m.t.Helper()
	m.awaitSingle(m.t)
	if _, err := os.Readlink(filepath.Join(m.Dir, "etcd")); err != nil {
		m.t.Errorf("etcd's data has not come back to its own disk: %v", err)
	}
	if records, _ := filepath.Glob(filepath.Join(m.Dir, "pki", "issued", "[mk]*")); len(records) > 0 {
		m.t.Errorf("these records are left: %v", records)
	}
	if connection, err := net.Dial("tcp", harness.Loopback(m.gatewayAt)); err == nil {
		connection.Close()
		m.t.Error("etcd is still open to split API servers")
	}
}

// The API server leaves first here, so etcd moves underneath its unit.
func TestAPIServerAndEtcdMoveToOurUnitsAndBack(t *testing.T) {
	t.Parallel()
	m := newMovable(t)
	m.configure("apiserver")
	m.refuse("needs an API server", "reload")
	m.refuse("could not reach each other", "split", "apiserver", "--address", "192.0.2.1", "--output", m.Path("refused"))

	var api *harness.Process
	var apiDir string
	m.unnoticed("the API server moved out", func() {
		api, apiDir = m.SplitService("apiserver", m.apiPort, false)
		m.reloadWithout("apiserver")
	})
	m.works("api-out")
	m.refuse("still runs", "retire", apiDir)

	etcd, etcdDir := m.SplitService("etcd", m.etcdPort, false)
	m.refuse("has the unit", "split", "etcd", "--output", m.Path("refused"))
	m.configure("etcd")
	m.refuse("cannot move both", "reload")
	m.reloadWithout("apiserver", "etcd")
	if _, err := os.Stat(filepath.Join(m.Dir, "etcd", "member")); err == nil {
		t.Error("the master has kept a stale copy of the data")
	}
	m.works("both-out")
	m.Stop()
	m.StartReady(m.args...)
	m.works("restarted")

	m.reloadWithout("apiserver")
	m.retire(etcd, etcdDir)
	m.awaitSingle(t)
	m.works("etcd-back")
	m.unnoticed("the API server moved back", func() {
		m.reloadWithout()
		m.retire(api, apiDir)
	})
	m.works("both-back")
	m.requireNoUnits()
}

func TestEtcdAndAPIServerMoveToStockUnitsAndBack(t *testing.T) {
	t.Parallel()
	m := newMovable(t)

	// A unit that is never handed the data can be dropped at any time.
	etcd, etcdDir := m.SplitService("etcd", m.etcdPort, true)
	etcd.AwaitLog("ready to serve client requests")
	m.unnoticed("a learner stopped", etcd.Terminate)
	m.CLI("retire", etcdDir)
	m.awaitSingle(t)

	// The master is killed in the middle of the move, and its next start finishes it, even at another address.
	etcd, etcdDir = m.SplitService("etcd", m.etcdPort, true)
	m.configure("etcd")
	m.Signal(syscall.SIGHUP)
	etcd.AwaitLog("became leader")
	m.Kill()
	m.peerPort = harness.Port(t)
	m.args = append(m.args, "--peer-port", strconv.Itoa(m.peerPort))
	m.start()
	m.AwaitLog("Reloaded")
	if m.metadata(t).EtcdUnit == "" {
		t.Fatalf("etcd has not moved: %+v", m.metadata(t))
	}
	m.works("etcd-out")
	saved := m.Path("away.tar.gz")
	m.CLI("snapshot", "save", saved)
	restored := harness.New(t)
	restored.CLI("snapshot", "restore", saved)
	restored.StartReady("api")
	harness.Contains(t, restored.CLI("kubectl", "get", "deployments,secrets"), "etcd-out", "old")
	restored.Stop()

	var api *harness.Process
	var apiDir string
	m.unnoticed("the API server moved out", func() {
		api, apiDir = m.SplitService("apiserver", m.apiPort, true)
		m.reloadWithout("etcd", "apiserver")
	})
	m.works("both-out")
	m.configure("apiserver")
	m.refuse("would lose its datastore", "reload")
	m.unnoticed("the API server moved back", func() {
		m.reloadWithout("etcd")
		m.retire(api, apiDir)
	})

	// Even while it is stopped, the unit that has the data cannot be retired.
	etcd.Terminate()
	m.refuse("depends on the unit", "retire", etcdDir)
	etcd = harness.LaunchUnit(t, etcdDir)

	// A restart does what a reload would.
	m.configure()
	m.Stop()
	m.start()
	m.AwaitLog("Reloaded")
	m.retire(etcd, etcdDir)
	m.requireNoUnits()
	m.works("both-back")
}
