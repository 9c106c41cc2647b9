package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/test/harness"
)

// TestAtRest checks what master saves while the cluster is idle, and that it all comes back when needed.
func TestAtRest(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	const settings = "controllers: {leaderElection: {leaseDuration: 15s}}\n"
	m.StartReady("--config", m.Write("master.yaml", settings))
	client := m.Client()
	// It lists the Leases, because a request for one of them is a rival's.
	lease := func(name string) (spec coordinationv1.LeaseSpec) {
		all, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).List(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		for _, l := range all.Items {
			if l.Name == name {
				spec = l.Spec
			}
		}
		return spec
	}
	awaitDuration := func(seconds int32) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint("the scheduler's Lease to last ", seconds), func() error {
			spec := lease("kube-scheduler")
			return harness.Unless(ptr.Deref(spec.LeaseDurationSeconds, 0) == seconds, "it is %+v", spec)
		})
	}

	t.Log("a leader with no rival renews less often, unless the user has set a duration")
	awaitDuration(33)
	harness.Eventually(t, "the controllers to have had no rival for as long", func() error {
		spec := lease("kube-controller-manager")
		return harness.Unless(spec.RenewTime.Sub(spec.AcquireTime.Time).Seconds() > 17, "their Lease is %+v", spec)
	})
	if spec := lease("kube-controller-manager"); *spec.LeaseDurationSeconds != 15 {
		t.Errorf("the controllers' Lease is %+v", spec)
	}

	t.Log("the API server's stores share a connection to etcd")
	sockets, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/unix", m.PID()))
	harness.Must(t, err)
	if count := strings.Count(string(sockets), m.Dir+"/run/etcd.sock"); count < 2 || count > 10 {
		t.Errorf("etcd has %d sockets", count)
	}

	// Only a process with CAP_SYS_NICE can read or set another thread's slack.
	slack := func() (string, error) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/timerslack_ns", m.PID()))
		return strings.TrimSpace(string(text)), err
	}
	awaitSlack := func(wide bool) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint("the timers' slack to be wide: ", wide), func() error {
			text, err := slack()
			return harness.Unless(os.IsPermission(err) || err == nil && (text == "50000000") == wide, "it is %s: %v", text, err)
		})
	}
	t.Log("timers are slack until there is work")
	awaitSlack(true)
	m.CLI("kubectl", "create", "configmap", "work")
	awaitSlack(false)

	t.Log("the first policy starts the controller that checks its types")
	m.CLI("kubectl", "create", "-f", m.Write("policy.yaml", `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: typo}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: [v1], operations: [CREATE], resources: [deployments]}]}
  validations: [{expression: object.spec.replica > 1}]`))
	harness.Eventually(t, "a warning about the policy", func() error {
		status := m.CLI("kubectl", "get", "validatingadmissionpolicy", "typo", "-o", "jsonpath={.status}")
		return harness.Unless(strings.Contains(status, "undefined field 'replica'"), "its status is %s", status)
	})

	t.Log("a stock scheduler gets the ordinary duration, and then the Lease")
	ours := *lease("kube-scheduler").HolderIdentity
	stock := harness.Launch(t, exec.Command(harness.Build(t, harness.StockScheduler), "--kubeconfig", m.AdminKubeconfig(), "--secure-port", "0"))
	awaitDuration(15)
	if holder := *lease("kube-scheduler").HolderIdentity; holder != ours {
		t.Fatalf("%s took the Lease from a live leader", holder)
	}
	m.Write("master.yaml", settings+"without: [scheduler]")
	m.CLI("reload")
	stock.AwaitLog("Successfully acquired lease")
}
