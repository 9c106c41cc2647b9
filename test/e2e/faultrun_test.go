package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"k8s.io/client-go/kubernetes"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

var contested = []string{"controllers", "scheduler", "writer"}

// rival is one of several processes that compete for the same Leases, each over
// a network of its own.
type rival struct {
	*harness.Master
	network *harness.Proxy
	args    []string
	// settings are the content of its configuration file.
	settings string
}

func startRival(t *testing.T, api *harness.Master, settings string, components ...string) *rival {
	r := &rival{Master: harness.NewFaulty(t), network: harness.NewProxy(t, api.SecurePort), settings: quickRetries + settings}
	kubeconfig := r.EditKubeconfig("kubeconfig", api.AdminKubeconfig(), func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server = "https://" + r.network.Address
	})
	r.args = slices.Concat(components, []string{"--kubeconfig", kubeconfig, "--config", r.Write("master.yaml", r.settings)})
	r.Start(r.args...)
	return r
}

func awaitLeader(t *testing.T, rivals []*rival, component string) (leader *rival) {
	t.Helper()
	harness.Eventually(t, "a leader of "+component, func() error {
		i := slices.IndexFunc(rivals, func(r *rival) bool { return r.Status(component).State == supervisor.Running })
		if i >= 0 {
			leader = rivals[i]
		}
		return harness.Unless(i >= 0, "there is none")
	})
	return leader
}

// faultRun is a cluster under load, for faults to strike.
type faultRun struct {
	t      *testing.T
	random *rand.Rand
	// number counts the faults from 1.
	number int

	// api runs etcd, the API server and the nodes. The rivals compete for the contested components.
	api           *harness.Master
	client        kubernetes.Interface
	rivals        []*rival
	leaseDuration time.Duration
	load          *harness.Load
	ledger        harness.Ledger
	webhook       *harness.SlowWebhook
}

// kubeletCAFile is a file of the API server's that a fault can damage.
const kubeletCAFile = "kubelet-ca.crt"

// runFaults injects count faults, going through all of them in a new order each time.
// Whatever the faults, no process may end by itself, no acknowledged write may be lost, and no
// two terms may overlap.
func runFaults(t *testing.T, seed uint64, count int, leaseDuration time.Duration) {
	t.Log("seed", seed)
	r := &faultRun{t: t, random: rand.New(rand.NewPCG(seed, 0)), api: harness.New(t), leaseDuration: leaseDuration}
	authority, _, err := cert.GenerateSelfSignedCertKey("kubelets", nil, nil)
	harness.Must(t, err)
	r.api.StartReady(append(r.api.AuditArgs(), "api", "simulated-nodes", "--simulated-nodes", "2", "--config", r.api.Write("master.yaml", ""),
		"--apiserver-arg", "kubelet-certificate-authority="+r.api.Write(kubeletCAFile, string(authority)))...)
	r.client = r.api.Client()
	retryPeriod := min(leaseDuration/4, 500*time.Millisecond)
	settings := fmt.Sprintf("leaderElection: {leaseDuration: %s, renewDeadline: %s, retryPeriod: %s}", leaseDuration, leaseDuration*4/5, retryPeriod)
	for range 3 {
		r.rivals = append(r.rivals, startRival(t, r.api, settings, contested...))
	}
	r.webhook = harness.StartSlowWebhook(t, r.client)
	r.load = harness.StartLightLoad(t, r.client)
	r.load.AwaitProgress()

	var order []int
	for r.number = 1; r.number <= count && !t.Failed(); r.number++ {
		if len(order) == 0 {
			order = r.random.Perm(len(faults))
		}
		next, began := faults[order[0]], time.Now()
		order = order[1:]
		t.Logf("fault %d: %s", r.number, next.name)
		next.strike(r)
		t.Logf("fault %d took %s", r.number, time.Since(began).Round(time.Millisecond))
		r.api.RequireAlive()
		for _, rival := range r.rivals {
			rival.RequireAlive()
		}
	}
	r.load.AwaitProgress()
	if err := r.load.Finish(); err != nil {
		t.Error(err)
	}
	r.ledger.Check(t, r.client)
	r.api.RequireNoDuels()
}

func TestFaultRun(t *testing.T) {
	t.Parallel()
	runFaults(t, 1, len(faults), 5*time.Second)
}

func TestTheCheckerFindsDuelsWhenElectionIsOff(t *testing.T) {
	t.Parallel()
	api := harness.New(t)
	api.StartReady(append(api.AuditArgs(), "api")...)
	for range 2 {
		startRival(t, api, "leaderElection: {leaderElect: false}", "writer")
	}
	harness.Eventually(t, "the checker to object", func() error {
		return harness.Unless(len(harness.Duels(api.AuditedWrites())) > 0, "it finds nothing")
	})
}
