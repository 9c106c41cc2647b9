//go:build bench

package bench

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/master/master/test/harness"
)

// simulateNodes runs simulated nodes in a process that belongs to neither side.
// The process runs a copy of the binary, because shared pages would halve master's
// measured share of them.
func simulateNodes(t *testing.T, m *harness.Master, count int) {
	nodes := harness.New(t)
	nodes.Program = nodes.Path("nodes")
	harness.Must(t, exec.Command("cp", harness.Build(t, harness.MasterProgram), nodes.Program).Run())
	syscall.Sync()
	// Kubelets hold no Lease but their nodes', so the simulator's own must not count as a write.
	settings := nodes.Write("master.yaml", "leaderElection: {leaderElect: false}\n")
	nodes.StartReady("simulated-nodes", "--config", settings, "--simulated-nodes", fmt.Sprint(count), "--kubeconfig", m.AdminKubeconfig())
}

// awaitBound watches through the typed client, which asks for protobuf. With JSON, the watch
// would take a sixth of a core from what is being measured.
func awaitBound(t *testing.T, client kubernetes.Interface, selector string, count int) {
	typed := client.CoreV1().Pods(metav1.NamespaceDefault)
	bound := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selector, "spec.nodeName!="
		return options
	}
	pods := &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return typed.List(ctx, bound(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return typed.Watch(ctx, bound(options))
		},
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	_, err := watchtools.UntilWithSync(ctx, pods, &corev1.Pod{}, nil, func(event watch.Event) (bool, error) {
		if event.Type == watch.Added {
			count--
		}
		return count == 0, nil
	})
	harness.Must(t, err)
}

// probeLatency reads one small object ten times a second, as an outside client would.
func probeLatency(t *testing.T, m *harness.Master) (p99 func() time.Duration) {
	// The client is not an administrator, because priority and fairness exempts administrators.
	client := kubernetes.NewForConfigOrDie(harness.Config(t, m.Kubeconfig("outsider")))
	m.CLI("kubectl", "create", "clusterrolebinding", "outsider", "--clusterrole=view", "--user=outsider")
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	var took []time.Duration
	running.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			began := time.Now()
			if _, err := client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(t.Context(), "default", metav1.GetOptions{}); err != nil {
				t.Error(err)
			}
			took = append(took, time.Since(began))
		}, 100*time.Millisecond)
	})
	return func() time.Duration {
		cancel()
		running.Wait()
		slices.Sort(took)
		return took[len(took)*99/100]
	}
}

// withNodes starts a control plane, and returns once pods can run on it.
func withNodes(t *testing.T, s side, count int) (*harness.Master, controlPlane) {
	m := harness.New(t)
	// The default range has room for 256 nodes. An API server keeps the kubernetes Service's
	// endpoints only if it advertises an address that nodes could use. Nothing calls that address.
	p := s.open(t, m, "--controllers-arg", "cluster-cidr=10.128.0.0/9", "--advertise-address", "192.0.2.1", "--endpoint", "127.0.0.1")
	p.start()
	awaitAPI(t, m)
	if count > 0 {
		simulateNodes(t, m, count)
	}
	client := m.Client()
	await(t, "the nodes to lose their first taint", func() bool {
		time.Sleep(time.Second)
		nodes, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		return err == nil && !slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 })
	})
	return m, p
}

// rollOut returns the time from the first Deployment's creation to the last binding.
func rollOut(t *testing.T, client kubernetes.Interface, deployments, replicas int) time.Duration {
	began := time.Now()
	for i := range deployments {
		_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), harness.Deployment(fmt.Sprint("app-", i), int32(replicas)), metav1.CreateOptions{})
		harness.Must(t, err)
	}
	awaitBound(t, client, "app", deployments*replicas)
	return time.Since(began)
}

func TestRollout(t *testing.T) {
	const nodes, replicas = 100, 3000
	inTurns(t, []side{masterSide, tunedSide}, func(t *testing.T, s side, record func(string, float64)) {
		m, p := withNodes(t, s, nodes)
		p99, used := probeLatency(t, m), cpuSeconds(t, p)
		record("3,000 pods on 100 nodes, pods/s", replicas/rollOut(t, m.Client(), 1, replicas).Seconds())
		record("CPU for that rollout, s", cpuSeconds(t, p)-used)
		record("memory at the end of that rollout, MiB", memoryMiB(t, p, "Pss:"))
		record("p99 of an outside GET during that rollout, ms", 1000*p99().Seconds())
	})
}

func TestGrowth(t *testing.T) {
	const replicas, podsPerNode = 100, 30
	inTurns(t, []side{masterSide, tunedSide}, func(t *testing.T, s side, record func(string, float64)) {
		var podsPerSecond, kibPerPod []float64
		for _, nodes := range []int{100, 1000} {
			if !t.Run(fmt.Sprint(nodes), func(t *testing.T) {
				m, p := withNodes(t, s, nodes)
				client, pods, before := m.Client(), nodes*podsPerNode, memoryMiB(t, p, "Pss:")
				holders := leaseHolders(t, client)
				podsPerSecond = append(podsPerSecond, float64(pods)/rollOut(t, client, pods/replicas, replicas).Seconds())
				kibPerPod = append(kibPerPod, 1024*(memoryMiB(t, p, "Pss:")-before)/float64(pods))
				if now := leaseHolders(t, client); !slices.Equal(now, holders) {
					t.Errorf("a Lease was lost: the holders were %v and are %v", holders, now)
				}
			}) {
				return
			}
		}
		record("30,000 pods on 1,000 nodes, pods/s", podsPerSecond[1])
		record("time for each pod, as a multiple of that at a tenth of the size", podsPerSecond[0]/podsPerSecond[1])
		record("memory for each of those pods, KiB", kibPerPod[1])
	})
}

func leaseHolders(t *testing.T, client kubernetes.Interface) (holders []string) {
	for _, name := range []string{"kube-scheduler", "kube-controller-manager"} {
		lease, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), name, metav1.GetOptions{})
		harness.Must(t, err)
		holders = append(holders, *lease.Spec.HolderIdentity)
	}
	return holders
}
