package e2e

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const quickRetries = "supervisor: {initialBackoff: 20ms, maxBackoff: 200ms}\n"

func restartCounts(t *testing.T, m *harness.Master) map[string]int {
	report, err := m.Report()
	harness.Must(t, err)
	counts := map[string]int{}
	for _, status := range report.Components {
		counts[status.Name] = status.Restarts
	}
	return counts
}

// requireOnlyRestarted fails if any component but those named has been restarted since before.
func requireOnlyRestarted(t *testing.T, m *harness.Master, before map[string]int, names ...string) {
	t.Helper()
	for name, count := range restartCounts(t, m) {
		if count != before[name] && !slices.Contains(names, name) {
			t.Errorf("%s was restarted too: %+v", name, m.Status(name))
		}
	}
}

func TestFaultsStayInsideOneComponent(t *testing.T) {
	t.Parallel()
	m := harness.NewFaulty(t)
	m.StartReady("etcd", "apiserver")
	m.Stop()
	withFaults := func(_ *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) {
		auth.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "faulty"}
	}
	m.EditKubeconfig("faulty.kubeconfig", m.AdminKubeconfig(), withFaults)
	webhook := m.EditKubeconfig("webhook.kubeconfig", m.AdminKubeconfig(), func(cluster *clientcmdapi.Cluster, auth *clientcmdapi.AuthInfo) {
		cluster.Server += "/webhook"
		withFaults(cluster, auth)
	})
	m.Write("scheduler.yaml", schedulerHeader+`profiles:
- plugins: {filter: {enabled: [{name: Faulty}]}, bind: {enabled: [{name: Faulty}, {name: DefaultBinder}], disabled: [{name: "*"}]}}
`)
	m.StartReady(append(m.AuditArgs(), "--simulated-nodes", "2", "--apiserver-arg", "authentication-token-webhook-config-file="+webhook,
		"--config", m.Write("master.yaml", quickRetries+`
scheduler: {configFile: scheduler.yaml}
controllers:
  clientConnection: {kubeconfig: faulty.kubeconfig}
  args: {use-service-account-credentials: false}
`))...)
	load := harness.StartLoad(t, m.Client())

	restart := func(component string) func() { return func() { m.Try("restart", component, "--timeout", "0") } }
	unknownToken := func() {
		config := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
		config.BearerToken = "for-the-webhook"
		_, _ = kubernetes.NewForConfigOrDie(config).RESTClient().Get().AbsPath("/api").MaxRetries(0).DoRaw(t.Context()) // it gets no answer
	}
	for _, c := range []struct {
		component, place, kind string
		trigger                func()
		want                   supervisor.Reason
	}{
		{"writer", "prepare", "error", restart("writer"), supervisor.ReasonError},
		{"writer", "prepare", "panic", restart("writer"), supervisor.ReasonPanic},
		{"writer", "work", "fatal", nil, supervisor.ReasonFatal},
		{"writer", "work", "panic", nil, supervisor.ReasonPanic},
		{"writer", "worker", "fatal", nil, supervisor.ReasonFatal},
		{"writer", "worker", "panic", nil, supervisor.ReasonPanic},
		{"writer", "return", "now", nil, supervisor.ReasonReturned},
		{"scheduler", "factory", "panic", restart("scheduler"), supervisor.ReasonPanic},
		{"scheduler", "filter", "fatal", nil, supervisor.ReasonFatal},
		{"scheduler", "filter", "panic", nil, supervisor.ReasonPanic},
		{"scheduler", "bind", "fatal", nil, supervisor.ReasonFatal},
		{"scheduler", "bind", "panic", nil, supervisor.ReasonPanic},
		{"controllers", "GET-readyz", "fatal", restart("controllers"), supervisor.ReasonFatal},
		{"controllers", "PUT-status", "panic", nil, supervisor.ReasonPanic},
		{"apiserver", "POST-webhook", "fatal", unknownToken, supervisor.ReasonFatal},
	} {
		t.Log(c.component, c.place, c.kind)
		before, logged := restartCounts(t, m), len(m.Log())
		if m.Inject(c.place, c.kind); c.trigger != nil {
			c.trigger()
		}
		failed := m.Await(c.component, "to recover from "+string(c.want), func(status supervisor.Status) bool {
			return status.LastReason == c.want && status.Restarts > before[c.component] && status.State == supervisor.Running
		})
		if c.place != "return" {
			harness.Contains(t, failed.LastError, "injected at "+c.place)
		}
		if c.kind == "panic" || c.kind == "fatal" {
			harness.Contains(t, m.Log()[logged:], "reason="+string(c.want), "main.strike")
		}
		// Components that wait for the API server may lose their Leases meanwhile.
		if c.component != "apiserver" {
			requireOnlyRestarted(t, m, before, c.component)
		}
	}
	harness.Contains(t, m.CLI("status"), "scheduler: an earlier attempt failed ", " ago: panic: injected at bind")

	for _, component := range []string{"apiserver", "etcd"} {
		load.AwaitProgress()
		before := m.Status("apiserver")
		m.CLI("restart", component)
		if after := m.Status("apiserver"); component == "etcd" && after.Restarts != before.Restarts {
			t.Errorf("the API server was restarted for etcd's restart: %+v", after)
		}
	}
	load.AwaitProgress()
	t.Log("requests that failed:", load.Finish() != nil)
	m.RequireNoDuels()
}

func TestWhatWillNotStopIsReportedAndStaysFenced(t *testing.T) {
	t.Parallel()
	m := harness.NewFaulty(t)
	m.StartReady(append(m.AuditArgs(), "api", "writer")...)
	m.Inject("linger", "now")
	m.AwaitLog("lingering")
	m.CLI("restart", "writer")
	harness.Contains(t, m.Log(), "the lingerer is fenced", "Would not stop", "main.linger")
	if fenced := m.Scrape("/metrics")[`master_fenced_writes_total{component="writer"}`]; fenced == 0 {
		t.Error("no fenced write was counted")
	}

	// A leftover goroutine of the failed attempt hits a fatal error while the next attempt runs.
	successor := m.Status("writer")
	m.Inject("lingerer", "fatal")
	m.AwaitLog("the lingerer has gone")
	awaitWriteBy(t, m, successor.Lease.Holder)
	if now := m.Status("writer"); now.Restarts != successor.Restarts || now.State != supervisor.Running {
		t.Errorf("the successor was harmed: %+v", now)
	}
	m.RequireNoDuels()

	hanging := harness.NewFaulty(t)
	hanging.Inject("prepare", "hang")
	hanging.Start("writer", "--kubeconfig", m.AdminKubeconfig(), "--config", hanging.Write("master.yaml", "supervisor: {startTimeout: 2s}"))
	if status := hanging.AwaitState("writer", supervisor.Standby); status.LastReason != supervisor.ReasonStartTimeout {
		t.Errorf("after a start that hung: %+v", status)
	}
}

// awaitWriteBy waits for a write of holder's that is accepted from now on.
func awaitWriteBy(t *testing.T, m *harness.Master, holder string) {
	t.Helper()
	seen := len(m.AuditedWrites())
	harness.Eventually(t, "a write by "+holder, func() error {
		return harness.Unless(slices.ContainsFunc(m.AuditedWrites()[seen:], func(write harness.Write) bool {
			return write.Accepted() && len(write.Stamps) > 0 && write.Stamps[0].Holder == holder
		}), "there is none")
	})
}

func TestDatastoreAndAPIServerAreRetried(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	address := harness.Loopback(harness.Port(t))
	squatter, err := net.Listen("tcp", address)
	harness.Must(t, err)
	defer squatter.Close()
	configure := func(maxRequestBytes int) string {
		return m.Write("master.yaml", quickRetries+fmt.Sprintf(
			"etcd: {args: {listen-client-urls: 'http://%[1]s', advertise-client-urls: 'http://%[1]s', max-request-bytes: %d}}", address, maxRequestBytes))
	}
	// This request size limit is too small for the default roles, so a post-start hook fails.
	m.Start("api", "--config", configure(1000))
	harness.Contains(t, m.AwaitState("etcd", supervisor.Backoff).LastError, "address already in use")
	if api := m.Status("apiserver"); api.State != supervisor.Waiting || api.Restarts != 0 {
		t.Errorf("while etcd is down, the API server is %+v", api)
	}
	squatter.Close()

	failed := m.Await("apiserver", "to fail", func(status supervisor.Status) bool { return status.LastError != "" })
	if failed.LastReason != supervisor.ReasonFatal || !strings.Contains(failed.LastError, "PostStartHook") {
		t.Errorf("the API server failed with %+v", failed)
	}
	configure(1 << 20)
	m.Signal(syscall.SIGHUP)
	m.AwaitReady()
	m.CLI("kubectl", "get", "clusterrole", "admin")
}

func TestStalledEtcdCostsLeasesAndNothingElse(t *testing.T) {
	t.Parallel()
	url := "http://" + harness.Loopback(harness.Port(t))
	etcd := harness.Run(t, "etcd", "--etcd-arg", "listen-client-urls="+url, "--etcd-arg", "advertise-client-urls="+url)
	m := harness.New(t)
	// With Leases this long, a component recovers in time only by reacquiring its own Lease.
	m.StartReady(append(m.AuditArgs(), "--etcd-servers", url, "--simulated-nodes", "2", "--config", m.Write("master.yaml",
		"supervisor: {unhealthyTimeout: 4s}\nleaderElection: {leaseDuration: 1h, renewDeadline: 6s, retryPeriod: 500ms}"))...)
	load := harness.StartLoad(t, m.Client())
	load.AwaitProgress()

	etcd.Signal(syscall.SIGSTOP)
	for _, component := range []string{"controllers", "scheduler", "simulated-nodes"} {
		m.Await(component, "to lose its Lease and wait", func(status supervisor.Status) bool {
			return status.LastReason == supervisor.ReasonLeaseLost && status.State == supervisor.Waiting
		})
	}
	m.Await("apiserver", "to be unhealthy", func(status supervisor.Status) bool { return strings.Contains(status.Detail, "unhealthy") })
	etcd.Signal(syscall.SIGCONT)

	load.AwaitProgress()
	t.Log("requests that failed:", load.Finish() != nil)
	if api := m.Status("apiserver"); api.Restarts != 0 {
		t.Errorf("the API server was restarted for etcd's stall: %+v", api)
	}
	m.RequireNoDuels()
}

func TestOnlyAProvablyDeadPredecessorsLeaseIsTakenBack(t *testing.T) {
	t.Parallel()
	api := harness.New(t)
	forever := api.Write("master.yaml", "leaderElection: {leaseDuration: 1h}")
	api.StartReady("api", "scheduler", "--config", forever)
	api.Kill()
	api.Start("api", "scheduler", "--config", forever)
	api.AwaitState("scheduler", supervisor.Running)

	unit := harness.New(t)
	args := []string{"namespace-security", "--kubeconfig", api.AdminKubeconfig(), "--config", forever}
	unit.Start(args...)
	dead := unit.AwaitState("namespace-security", supervisor.Running).Lease.Holder
	unit.Kill()

	twin := harness.New(t)
	harness.Must(t, os.Remove(unit.Dir+"/run/control.sock"))
	harness.Must(t, os.CopyFS(twin.Dir, os.DirFS(unit.Dir)))
	twin.Start(args...)
	if holder := twin.AwaitState("namespace-security", supervisor.Standby).Lease.Holder; holder != dead {
		t.Errorf("the copy stands by for %q, and the dead process was %q", holder, dead)
	}
	unit.Start(args...)
	unit.AwaitState("namespace-security", supervisor.Running)

	// A request of the dead term arrives late.
	lease, err := api.Client().CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), "master-namespace-security", metav1.GetOptions{})
	harness.Must(t, err)
	writeAs := func(holder, resourceVersion string) error {
		config := harness.Config(t, api.AdminKubeconfig())
		config.UserAgent = "late master-term/kube-system/master-namespace-security/" + holder + "/" + resourceVersion
		return kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault).DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{})
	}
	harness.Eventually(t, "the API server to refuse the old term", func() error {
		err := writeAs(dead, "1")
		return harness.Unless(err != nil && strings.Contains(err.Error(), "is over"), "it said %v", err)
	})
	harness.Must(t, writeAs(*lease.Spec.HolderIdentity, "1"))
	harness.Must(t, writeAs("a-term-that-has-just-begun", "999999999"))
}
