//go:build system

package system

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

var kineProgram = hosts.Program{Package: "github.com/k3s-io/kine", Module: "github.com/k3s-io/kine@v0.17.6", Pin: true}

// kine is one kine process, on a Unix socket.
type kine struct {
	*harness.Process
	database, socket string
}

func startKine(t *testing.T, database string) *kine {
	k := &kine{database: database, socket: "unix://" + filepath.Join(t.TempDir(), "sock")}
	k.start(t)
	return k
}

func (k *kine) start(t *testing.T) {
	// By default kine keeps 1,000 revisions, which would take a while to write.
	k.Process = harness.Launch(t, exec.Command(kineProgram.Build(t),
		"--endpoint", k.database, "--listen-address", k.socket, "--metrics-bind-address", "0", "--compact-min-retain", "10"))
	k.AwaitLog("Kine available")
}

func (k *kine) masterArgs() []string {
	return []string{"--etcd-servers", k.socket, "--simulated-nodes", "1", "--apiserver-arg", "etcd-compaction-interval=2s"}
}

func TestKineOnSQLite(t *testing.T) {
	t.Parallel()
	k := startKine(t, "sqlite://"+filepath.Join(t.TempDir(), "state.db")+"?_journal_mode=WAL&_busy_timeout=30000&_txlock=immediate&_synchronous=FULL")
	m := checkKine(t, k)

	expectFailure := func(result harness.Result, want string) {
		t.Helper()
		if result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("want a failure with %q, and got %+v", want, result)
		}
	}
	expectFailure(m.Try("snapshot", "save", m.Path("snapshot")), "must be backed up with its own tools")
	expectFailure(m.Try("member", "list"), "runs no etcd")
	expectFailure(m.Try("member", "invite"), "etcd")
	if code, _ := m.Get("/metrics/etcd", harness.Config(t, m.AdminKubeconfig())); code != http.StatusNotFound {
		t.Errorf("/metrics/etcd answers %d", code)
	}
	series := m.Scrape("/metrics")
	if interval, _ := series.Sum("master_snapshot_interval_seconds"); interval != 0 {
		t.Error("the alert on missing snapshots would fire")
	}
	for _, name := range []string{"apiserver_storage_size_bytes", "etcd_request_duration_seconds_count"} {
		if sum, _ := series.Sum(name); sum == 0 {
			t.Errorf("%s is missing or zero", name)
		}
	}
	m.Stop()
	empty := startKine(t, "sqlite://"+filepath.Join(t.TempDir(), "state.db"))
	expectFailure(harness.Finish(t, m.StartCommand(empty.masterArgs()...)), "it has no cluster")
}

func TestKineOnPostgreSQL(t *testing.T) {
	t.Parallel()
	database := startPostgreSQL(t)
	first := checkKine(t, startKine(t, database))

	// A second master has the first one's keys, and a kine of its own.
	second := harness.New(t)
	shellIn(t, first.Dir, `mkdir -m 700 "$1"; cp -a pki "$1"`, second.Dir)
	second.StartReady(startKine(t, database).masterArgs()...)
	second.AwaitState("scheduler", supervisor.Standby)
	harness.Contains(t, second.CLI("kubectl", "get", "secret", "kept", "-o", "go-template={{base64decode .data.word}}"), "sesame")
	harness.Deploy(t, second.Client(), "through-the-second", 1)
	first.Stop()
	harness.Deploy(t, second.Client(), "after-the-first", 1)
}

// checkKine runs a cluster on kine, through a crash of kine and a restart of master.
func checkKine(t *testing.T, k *kine) *harness.Master {
	m := harness.Run(t, k.masterArgs()...)
	client := m.Client()
	pod := harness.Deploy(t, client, "web", 2)[0]
	m.CLI("kubectl", "create", "secret", "generic", "kept", "--from-literal=word=sesame")
	harness.Contains(t, m.CLI("kubectl", "get", "componentstatus", "etcd-0"), "Healthy")

	var ledger harness.Ledger
	stop := ledger.Load(t, client)
	harness.Eventually(t, "an old revision to be compacted", func() error {
		_, err := client.CoreV1().Pods("").List(t.Context(), metav1.ListOptions{ResourceVersion: pod.ResourceVersion, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		return harness.Unless(apierrors.IsResourceExpired(err) && strings.Contains(k.Log(), "COMPACT deleted"), "a list at that revision gets %v", err)
	})

	k.Kill()
	m.Await("apiserver", "to report the datastore", func(status supervisor.Status) bool { return strings.Contains(status.Detail, "etcd") })
	k.start(t)
	ledger.AwaitMore(t)
	stop()
	harness.Deploy(t, client, "after-the-crash", 1)

	m.Stop()
	m.StartReady(k.masterArgs()...)
	ledger.Check(t, client)
	return m
}

// startPostgreSQL runs Debian's server on a Unix socket, and returns kine's endpoint for it.
func startPostgreSQL(t *testing.T) string {
	servers, _ := filepath.Glob("/usr/lib/postgresql/*/bin/postgres")
	owner, err := user.Lookup("postgres")
	if len(servers) == 0 || err != nil {
		t.Fatal("PostgreSQL is missing; install it, or run .ci/install-programs as root")
	}
	// The server refuses to run as root, and its user cannot enter the test's own directory.
	dir, err := os.MkdirTemp("", "postgres")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	uid, _ := strconv.Atoi(owner.Uid) // both are numbers on Linux
	gid, _ := strconv.Atoi(owner.Gid)
	harness.Must(t, os.Chown(dir, uid, gid))
	command := func(program string, args ...string) *exec.Cmd {
		command := exec.Command(filepath.Join(filepath.Dir(servers[0]), program), append(args, "-D", filepath.Join(dir, "data"))...)
		command.Dir = dir
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, Pdeathsig: syscall.SIGQUIT}
		return command
	}
	if result := harness.Finish(t, command("initdb", "--no-sync", "--auth=trust", "--username=kine")); result.Code != 0 {
		t.Fatalf("initdb: %+v", result)
	}
	server := harness.Launch(t, command("postgres", "-k", dir, "-c", "listen_addresses=", "-c", "lc_messages=C"))
	// After SIGKILL, its children and its shared memory would stay.
	t.Cleanup(func() {
		server.Signal(syscall.SIGQUIT)
		server.Wait()
	})
	server.AwaitLog("ready to accept connections")
	return fmt.Sprintf("postgres://kine@/kubernetes?host=%s", dir)
}
