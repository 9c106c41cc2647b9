//go:build bench

package bench

import (
	"strconv"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/test/harness"
)

const (
	// settleTime outlasts the work that follows a start.
	settleTime = time.Minute
	// idleWindow is the period of the collection that Go forces, so it holds one for each process.
	idleWindow = 2 * time.Minute
)

// idleCluster is one side in one situation.
type idleCluster struct {
	side, situation string
	plane           controlPlane
	client          kubernetes.Interface
	before          usage
}

// usage is what a control plane has used since its start.
type usage struct {
	at                          time.Time
	cpuSeconds, writes, diskKiB float64
}

func (c *idleCluster) usage(t *testing.T) usage {
	// A list's resource version is etcd's revision, which counts the writes.
	list, err := c.client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
	harness.Must(t, err)
	revision, err := strconv.ParseFloat(list.ResourceVersion, 64)
	harness.Must(t, err)
	return usage{time.Now(), cpuSeconds(t, c.plane), revision, diskKiB(t, c.plane)}
}

// TestIdle runs the sides at the same time, because the cost of a wake-up depends on what
// else the host is doing.
func TestIdle(t *testing.T) {
	buildAll(t)
	for range *runs {
		t.Run("together", measureIdle)
	}
}

func measureIdle(t *testing.T) {
	const empty, small = "no node", "10 nodes and 100 pods"
	var clusters []*idleCluster
	for _, s := range []side{masterSide, plainSide} {
		for situation, nodes := range map[string]int{empty: 0, small: 10} {
			m, p := withNodes(t, s, nodes)
			clusters = append(clusters, &idleCluster{side: s.name, situation: situation, plane: p, client: m.Client()})
			if nodes > 0 {
				rollOut(t, m.Client(), nodes, 10)
			}
		}
	}
	time.Sleep(settleTime)
	for _, c := range clusters {
		c.before = c.usage(t)
	}
	time.Sleep(idleWindow)
	for _, situation := range []string{empty, small} {
		for _, c := range clusters {
			if c.situation != situation {
				continue
			}
			now := c.usage(t)
			seconds := now.at.Sub(c.before.at).Seconds()
			record := func(figure string, value float64) { results.Add("idle with "+situation+": "+figure, c.side, value) }
			record("CPU, millicores", 1000*(now.cpuSeconds-c.before.cpuSeconds)/seconds)
			record("private memory, MiB", memoryMiB(t, c.plane, "Pss_Anon:"))
			record("resident memory, MiB", memoryMiB(t, c.plane, "Rss:"))
			record("writes to etcd a second", (now.writes-c.before.writes)/seconds)
			record("KiB to disk a second", (now.diskKiB-c.before.diskKiB)/seconds)
		}
	}
	for _, c := range clusters {
		if c.situation == small {
			results.Add("from idle until a new Deployment's pod is bound, ms", c.side, 1000*wake(t, c.client).Seconds())
		}
	}
}

// wake watches from the beginning, so that no poll shows in the figure.
func wake(t *testing.T, client kubernetes.Interface) time.Duration {
	bound, err := client.CoreV1().Pods(metav1.NamespaceDefault).Watch(t.Context(), metav1.ListOptions{
		LabelSelector: "app=wake", FieldSelector: "spec.nodeName!=", TimeoutSeconds: new(int64(60)),
	})
	harness.Must(t, err)
	defer bound.Stop()
	began := time.Now()
	_, err = client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), harness.Deployment("wake", 1), metav1.CreateOptions{})
	harness.Must(t, err)
	if _, open := <-bound.ResultChan(); !open {
		t.Fatal("the pod was not bound")
	}
	return time.Since(began)
}
