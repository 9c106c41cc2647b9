//go:build bench

package bench

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"

	corev1 "k8s.io/api/core/v1"

	"github.com/master/master/test/harness"
)

// simulateNodes runs them in a process that belongs to neither side.
func simulateNodes(t *testing.T, m *harness.Master, count int) {
	harness.New(t).StartReady("simulated-nodes", "--simulated-nodes", fmt.Sprint(count), "--kubeconfig", m.AdminKubeconfig())
}

func awaitBound(t *testing.T, client kubernetes.Interface, selector string, count int) {
	pods := cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), "pods", metav1.NamespaceDefault, func(options *metav1.ListOptions) {
		options.LabelSelector, options.FieldSelector = selector, "spec.nodeName!="
	})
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
	// Not an administrator, whom priority and fairness exempts.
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

func TestRollout(t *testing.T) {
	const nodes, replicas = 100, 3000
	inTurns(t, []side{masterSide, tunedSide}, func(t *testing.T, s side, record func(string, float64)) {
		m := harness.New(t)
		p := s.open(t, m)
		p.start()
		awaitAPI(t, m)
		client := m.Client()
		simulateNodes(t, m, nodes)
		harness.Deploy(t, client, "warm", 1)

		p99, began := probeLatency(t, m), time.Now()
		_, err := client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), harness.Deployment("big", replicas), metav1.CreateOptions{})
		harness.Must(t, err)
		awaitBound(t, client, "app=big", replicas)
		record("3,000 replicas on 100 nodes, pods/s", replicas/time.Since(began).Seconds())
		record("memory at the end of that, MiB", memoryMiB(t, p))
		record("p99 of an outside GET meanwhile, ms", 1000*p99().Seconds())
	})
}
