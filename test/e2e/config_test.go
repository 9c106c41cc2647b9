package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const schedulerHeader = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"

func TestConfigView(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("scheduler.yaml", schedulerHeader+"clientConnection: {qps: 3, burst: 4, contentType: application/json}\n")
	file := m.Write("master.yaml", `clientConnection: {qps: 1, burst: 2}
leaderElection: {leaseDuration: 30s}
apiserver:
  args: {enable-admission-plugins: AlwaysPullImages, api-audiences: [b, a, b], audit-log-maxage: 007, secure-port: 7443}
scheduler:
  configFile: scheduler.yaml
  clientConnection: {burst: 5}
  leaderElection: {resourceName: by-setting, resourceNamespace: by-setting}
  args: {leader-elect-resource-name: by-arg, leader-elect-retry-period: 1s, feature-gates: ContextualLogging=true}
`)
	view := m.CLI("config", "view", "--config", file, "--scheduler-arg", "leader-elect-retry-period=3s")
	before, scheduler, _ := strings.Cut(view, "\nscheduler:\n")
	harness.Contains(t, before,
		"--feature-gates=ContextualLogging=true  # "+file+":9",
		"--enable-admission-plugins=NodeRestriction  # default", "--enable-admission-plugins=AlwaysPullImages",
		fmt.Sprintf("--api-audiences=b  # %[1]s:4\n  --api-audiences=a  # %[1]s:4\n  --api-audiences=b", file),
		"--audit-log-maxage=007", "--secure-port=7443", "--kube-api-qps=1  # "+file+":1")
	harness.Contains(t, scheduler,
		"--leader-elect-retry-period=3s  # command line",
		"--leader-elect-resource-name=by-arg  # "+file+":9",
		"--leader-elect-resource-namespace=by-setting  # "+file+":8",
		"--kube-api-burst=5  # "+file+":7",
		"--kube-api-qps=3  # "+m.Path("scheduler.yaml"),
		"--leader-elect-lease-duration=30s  # "+file+":2",
		"--leader-elect-renew-deadline=10s  # default")
	harness.Contains(t, m.CLI("config", "validate", "--config", file), "valid")
}

func TestConfigValidateReportsAllAtOnce(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	file := m.Write("m.yaml", "bindAdress: x\nsupervisor: {maxBackoff: 3}\napiserver: {args: {audit-log-maxag: 1}}\n")
	expectExit(t, m.Try("config", "validate", "--config", file), 2,
		`m.yaml:1: unknown key "bindAdress"; did you mean "bindAddress"?`, "m.yaml:2: supervisor.maxBackoff: want a duration with a unit",
		`m.yaml:3: unknown flag --audit-log-maxag; did you mean "audit-log-maxage"?`)
}

func TestConfigValidateFindsComponentMistakes(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	schedulerFile := func(name, content string) string { return "config=" + m.Write(name, content) }
	for _, c := range []struct{ component, arg, want string }{
		{"scheduler", "kube-api-qsp=5", `did you mean "kube-api-qps"`},
		{"scheduler", "write-config-to=x", "would end the process"},
		{"scheduler", "feature-gates=NoSuchGate=true", "NoSuchGate"},
		{"scheduler", "leader-elect-lease-duration=5s", "must be longer than --leader-elect-renew-deadline=10s"},
		{"scheduler", schedulerFile("field.yaml", schedulerHeader+"profile: []"), `field.yaml:3: the key "profile" is unknown or not supported; did you mean "profiles"?`},
		{"scheduler", schedulerFile("kind.yaml", "kind: Policy"), "kind: KubeSchedulerConfiguration"},
		{"scheduler", schedulerFile("plugin.yaml", schedulerHeader+"profiles: [{plugins: {filter: {enabled: [{name: Absent}]}}}]"), "Absent"},
		{"scheduler", schedulerFile("range.yaml", schedulerHeader+"percentageOfNodesToScore: 101"), "percentageOfNodesToScore"},
		{"controllers", "controllers=*,no-such", `"no-such" is not in the list`},
		{"controllers", "concurrent-gc-syncs=many", "concurrent-gc-syncs"},
		{"controllers", "cluster-signing-kubelet-client-key-file=", "cannot specify cert without key"},
		{"controllers", "service-account-private-key-file=/absent/sa.key", "/absent/sa.key"},
		{"apiserver", "authorization-mode=Nobody", "Nobody"},
		{"apiserver", "audit-policy-file=/absent/policy.yaml", "/absent/policy.yaml"},
		{"etcd", "election-timeout=1", "election-timeout"},
		{"etcd", "data-dir=/elsewhere", "use --data-dir"},
	} {
		result := m.Try("config", "validate", "--"+c.component+"-arg", c.arg)
		if result.Code != 2 || !strings.Contains(result.Stderr, c.component+": ") || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("%s %s: exit %d, want 2 and %q:\n%s", c.component, c.arg, result.Code, c.want, result.Stderr)
		}
	}
}

func TestRefusalsQuoteNoPassword(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	const address, url = "ann:hunter2@a.test:1", "https://ann:hunter2@a.test"
	for _, args := range [][]string{
		{"--endpoint", "https://hunter2@a.test"},
		{"--secure-port", address},
		{"--etcd-servers", "https://a.test:2379", url},
		{"--apiserver-arg", "secure-port=" + address},
		{"--apiserver-arg", "etcd-servers:" + url},
		{"--apiserver-arg", "token-auth-file hunter2"},
		{"--apiserver-arg", "oidc-issuer-url=" + url, "--apiserver-arg", "oidc-client-id=x"},
		{"--etcd-arg", "listen-client-urls=" + url},
	} {
		if result := m.Try(append([]string{"config", "validate"}, args...)...); result.Code != 2 || strings.Contains(result.Stdout+result.Stderr, "hunter2") {
			t.Errorf("%q: want exit 2 and no password, got %+v", args, result)
		}
	}
}

func TestBrokenComponentsLeaveTheAPIServing(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("scheduler.yaml", schedulerHeader+"profiles: [")
	m.Start("--simulated-nodes", "1", "--controllers-arg", "no-such-flag=1", "--config",
		m.Write("master.yaml", "scheduler: {configFile: scheduler.yaml}\nsupervisor: {initialBackoff: 10ms, maxBackoff: 50ms}"))
	m.Await("controllers", "to have been retried often", func(status supervisor.Status) bool { return status.Restarts > 20 })
	m.AwaitState("scheduler", supervisor.Backoff)
	harness.Contains(t, m.CLI("status"), "unknown flag --no-such-flag", "scheduler.yaml")
	if count := strings.Count(m.Log(), "no-such-flag"); count < 1 || count > 3 {
		t.Errorf("the same error is in the log %d times", count)
	}
	if code, body := m.Get("/readyz", nil); code == http.StatusOK || !strings.Contains(body, "[-]controllers") || strings.Contains(body, "no-such-flag") {
		t.Errorf("/readyz: %d %s", code, body)
	}
	if code, _ := m.Get("/livez", nil); code != http.StatusOK {
		t.Errorf("/livez: %d", code)
	}
	if result := m.Try("wait", "--timeout", "0"); result.Code != 1 || !strings.Contains(result.Stderr, "no-such-flag") {
		t.Errorf("wait: %+v", result)
	}

	m.CLI("kubectl", "create", "serviceaccount", "default")
	harness.CreatePod(t, m.Client(), harness.Pod("patient"))
	m.AwaitState("simulated-nodes", supervisor.Running)
	// With no controllers, nothing else lifts the taint that a new node gets.
	m.CLI("kubectl", "taint", "node", "simulated-0", corev1.TaintNodeNotReady+"-")
	m.Write("scheduler.yaml", schedulerHeader)
	harness.AwaitPods(t, m.Client(), "patient", 1)
	if restarts := m.Status("apiserver").Restarts; restarts != 0 {
		t.Errorf("the API server was restarted %d times", restarts)
	}
}

func TestSchedulerConfigurationAndElectionSettings(t *testing.T) {
	t.Parallel()
	extender := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(extenderv1.ExtenderFilterResult{NodeNames: &[]string{"simulated-1"}})
	}))
	defer extender.Close()
	m := harness.New(t)
	// The file has a byte order mark and CRLF line endings, as Notepad saves it.
	m.Write("scheduler.yaml", "\uFEFF"+strings.ReplaceAll(schedulerHeader+`
clientConnection: {qps: 1000, burst: 1000}
profiles: [{schedulerName: default-scheduler}, {schedulerName: second}]
extenders: [{urlPrefix: "`+extender.URL+`", filterVerb: filter, nodeCacheCapable: true}]
`, "\n", "\r\n"))
	m.StartReady("--simulated-nodes", "3", "-v", "2",
		"--scheduler-arg", "kube-api-qps=77", "--scheduler-arg", "kube-api-burst=88", "--scheduler-arg", "kube-api-content-type=application/json",
		"--controllers-arg", "leader-elect=false", "--config", m.Write("master.yaml", `
scheduler:
  configFile: scheduler.yaml
  leaderElection: {resourceNamespace: scheduling, resourceName: mine, leaseDuration: 42s}
`))
	// This is upstream's own account of what it was given.
	harness.Contains(t, m.Log(), `qps: 77`, `burst: 88`, `contentType: application/json`)

	client := m.Client()
	pod := harness.Pod("profiled")
	pod.Spec.SchedulerName = "second"
	harness.CreatePod(t, client, pod)
	for _, pod := range slices.Concat(harness.AwaitPods(t, client, "profiled", 1), harness.Deploy(t, client, "web", 4)) {
		if pod.Spec.NodeName != "simulated-1" {
			t.Errorf("%s is on %s, which the extender ruled out", pod.Name, pod.Spec.NodeName)
		}
	}
	lease, err := client.CoordinationV1().Leases("scheduling").Get(t.Context(), "mine", metav1.GetOptions{})
	if err != nil || *lease.Spec.LeaseDurationSeconds != 42 {
		t.Errorf("the scheduler's Lease: %v, %v", lease, err)
	}
	if leases := m.CLI("kubectl", "get", "leases", "-n", "kube-system"); strings.Contains(leases, "kube-") {
		t.Errorf("a stock Lease is in use:\n%s", leases)
	}
}

func TestSimulatedNodesKeepAwayFromRealOnes(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "api")
	client := m.Client()
	_, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "real"}}, metav1.CreateOptions{})
	harness.Must(t, err)
	m.CLI("kubectl", "create", "serviceaccount", "default")
	for _, node := range []string{"real", "simulated-0"} {
		pod := harness.Pod(node)
		pod.Spec.NodeName = node
		harness.CreatePod(t, client, pod)
	}

	nodes := harness.New(t)
	args := []string{"simulated-nodes", "--simulated-nodes", "1", "--kubeconfig", m.AdminKubeconfig()}
	nodes.Start(args...)
	harness.Contains(t, nodes.AwaitState("simulated-nodes", supervisor.Backoff).LastError, "real node, real", "--allow-real-nodes")
	nodes.Stop()

	nodes.StartReady(append(args, "--allow-real-nodes")...)
	harness.AwaitPods(t, client, "simulated-0", 1)
	harness.Eventually(t, "a heartbeat", func() error {
		_, err := client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), "simulated-0", metav1.GetOptions{})
		return err
	})
	if phase := nodes.CLI("kubectl", "get", "pod", "real", "-o", "jsonpath={.status.phase}"); phase != "Pending" {
		t.Errorf("a pod on the real node is %s", phase)
	}
	if conditions := m.CLI("kubectl", "get", "node", "real", "-o", "jsonpath={.status.conditions}"); conditions != "" {
		t.Errorf("the real node was given conditions: %s", conditions)
	}
}
