package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/pkg/config"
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
			return harness.Unless(os.IsPermission(err) || err == nil && (text == "80000000") == wide, "it is %s: %v", text, err)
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

// TestLoneAPIServerWritesNoHeartbeats advertises addresses that nothing calls, because the
// kubernetes Service cannot have an endpoint on loopback.
func TestLoneAPIServerWritesNoHeartbeats(t *testing.T) {
	t.Parallel()
	const own, other = "192.0.2.1", "192.0.2.2"
	m := harness.Run(t, "api", "--advertise-address", own, "--endpoint", "127.0.0.1")
	endpoints := m.Client().DiscoveryV1().EndpointSlices(metav1.NamespaceDefault)
	awaitEndpoints := func(want ...string) {
		t.Helper()
		harness.Eventually(t, fmt.Sprint("the endpoints ", want), func() error {
			slice, err := endpoints.Get(t.Context(), "kubernetes", metav1.GetOptions{})
			var got []string
			for _, endpoint := range slice.Endpoints {
				got = append(got, endpoint.Addresses...)
			}
			return harness.Unless(slices.Equal(got, want), "they are %v: %v", got, err)
		})
	}
	etcd, err := datastore.Dial(datadir.Dir(m.Dir))
	harness.Must(t, err)
	defer etcd.Close()
	// writes counts how often the records under a prefix have been written.
	writes := func(prefix string) (count int64) {
		stored, err := etcd.Get(t.Context(), "/registry/"+prefix, clientv3.WithPrefix())
		harness.Must(t, err)
		for _, record := range stored.Kvs {
			count += record.Version
		}
		return count
	}
	const identity, address, peer = "leases/kube-system/apiserver-", "masterleases/" + own, "peerserverleases/"

	t.Log("a round of upstream's loop repairs the endpoints, and writes no heartbeat")
	awaitEndpoints(own)
	identityWrites := writes(identity)
	for range 2 {
		harness.Must(t, endpoints.Delete(t.Context(), "kubernetes", metav1.DeleteOptions{}))
		awaitEndpoints(own)
	}
	if identityWrites == 0 || writes(identity) != identityWrites || writes(address) != 0 || writes(peer) != 0 {
		t.Errorf("the identity Lease was written %d and then %d times, the address %d times, and the peer's record %d times",
			identityWrites, writes(identity), writes(address), writes(peer))
	}

	t.Log("a stock server that nobody has announced shares the Service")
	store := pki.Store(datadir.Dir(m.Dir).PKI())
	stock := harness.Launch(t, exec.Command(harness.Build(t, harness.StockAPIServer),
		"--etcd-servers", "unix://"+datadir.Dir(m.Dir).SocketPath(datastore.SocketName), "--encryption-provider-config", store.EncryptionConfig(),
		"--bind-address", "127.0.0.1", "--secure-port", fmt.Sprint(harness.Port(t)), "--advertise-address", other, "--cert-dir", m.Path("stock"),
		"--service-cluster-ip-range", config.Default().ServiceCIDRs[0], "--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", store.ServiceAccountKey(), "--service-account-signing-key-file", store.ServiceAccountKey(),
	))
	awaitEndpoints(own, other)
	if writes(address) == 0 || writes(peer) == 0 {
		t.Errorf("the address was written %d times, and the peer's record %d times", writes(address), writes(peer))
	}
	stock.Terminate()
	awaitEndpoints(own)
}
