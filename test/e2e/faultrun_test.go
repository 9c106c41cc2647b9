package e2e

import (
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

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
}

func startRival(t *testing.T, api *harness.Master, settings string, components ...string) *rival {
	r := &rival{Master: harness.NewFaulty(t), network: harness.NewProxy(t, api.SecurePort)}
	kubeconfig := r.EditKubeconfig("kubeconfig", api.AdminKubeconfig(), func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		cluster.Server = "https://" + r.network.Address
	})
	r.args = slices.Concat(components, []string{"--kubeconfig", kubeconfig, "--config", r.Write("master.yaml", quickRetries+settings)})
	r.Start(r.args...)
	return r
}

// Each of rivalFaults disrupts a leader, and returns a function that restores it.
var rivalFaults = []struct {
	name   string
	strike func(*rival) (mend func())
}{
	{"paused", func(r *rival) func() {
		r.Signal(syscall.SIGSTOP)
		return func() { r.Signal(syscall.SIGCONT) }
	}},
	{"delayed", func(r *rival) func() { r.network.Stall(); return r.network.Restore }},
	{"cut off", func(r *rival) func() { r.network.Cut(); return r.network.Restore }},
	{"killed", func(r *rival) func() {
		r.Kill()
		return func() { r.Start(r.args...) }
	}},
	{"stopped", func(r *rival) func() {
		r.Stop()
		return func() { r.Start(r.args...) }
	}},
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

// runFaults strikes the leader of some component with every fault in each round.
func runFaults(t *testing.T, seed uint64, rounds int) {
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	api := harness.New(t)
	api.StartReady(append(api.AuditArgs(), "api", "simulated-nodes", "--simulated-nodes", "3")...)
	var rivals []*rival
	for range 3 {
		rivals = append(rivals, startRival(t, api, "leaderElection: {leaseDuration: 5s, renewDeadline: 4s, retryPeriod: 500ms}", contested...))
	}
	load := harness.StartLoad(t, api.Client())
	for range rounds {
		for _, i := range random.Perm(len(rivalFaults)) {
			fault, component := rivalFaults[i], contested[random.IntN(len(contested))]
			load.AwaitProgress()
			victim := awaitLeader(t, rivals, component)
			t.Logf("the leader of %s is %s", component, fault.name)
			mend := fault.strike(victim)
			awaitLeader(t, slices.DeleteFunc(slices.Clone(rivals), func(r *rival) bool { return r == victim }), component)
			load.AwaitProgress()
			mend()
			victim.Await(component, "to stand by", func(status supervisor.Status) bool { return status.State == supervisor.Standby })
		}
	}
	harness.Must(t, load.Finish())
	api.RequireNoDuels()
}

func TestFaultRun(t *testing.T) {
	t.Parallel()
	runFaults(t, 1, 1)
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
