package collectors

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	attachdetach "k8s.io/kubernetes/pkg/controller/volume/attachdetach/metrics"
	"k8s.io/kubernetes/pkg/controller/volume/selinuxwarning"
	"k8s.io/kubernetes/pkg/volume/csimigration"

	"github.com/master/master/internal/upstream/exits"
)

// as runs fn as part of an attempt of a component.
func as(t *testing.T, component string, fn func()) {
	exits.Install()
	Install(legacyregistry.DefaultGatherer)
	ctx, fail := context.WithCancelCause(t.Context())
	defer fail(nil)
	scope := exits.NewScope(ctx, component, fail)
	defer scope.Close()
	if err := <-scope.Go(func(context.Context) error { fn(); return nil }); err != nil {
		t.Fatal(err)
	}
}

func noGauges(string) bool { return false }

// If upstream renames a guard, our linked variable silently becomes a separate one.
// The end-to-end tests cover the other guards, whose collectors are easier to give data.
func TestEachAttemptRegistersItsOwnCollector(t *testing.T) {
	for name, register := range map[string]func(){
		"selinux": func() { selinuxwarning.RegisterMetrics(klog.Background(), nil) },
		"attach":  func() { attachdetach.Register(nil, nil, nil, nil, nil, nil, csimigration.PluginManager{}, nil) },
	} {
		for attempt := range 2 {
			as(t, name, register)
			if len(undo[name]) != 1 {
				t.Errorf("attempt %d of %s registered %d collectors", attempt, name, len(undo[name]))
			}
			Forget(name, noGauges)
		}
	}
}

func TestQueueDepthEndsWithItsAttempt(t *testing.T) {
	queues := map[string]workqueue.TypedInterface[int]{}
	for component, items := range map[string]int{"dead": 3, "live": 1} {
		as(t, component, func() {
			queues[component] = workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[int]{Name: "shared"})
			for item := range items {
				queues[component].Add(item)
			}
		})
		defer queues[component].ShutDown()
		defer Forget(component, noGauges)
	}
	Forget("dead", noGauges)
	queues["dead"].Get() // This stands for a worker that is slow to stop.

	families, err := legacyregistry.DefaultGatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	depth := -1.0
	for _, family := range families {
		if family.GetName() == "workqueue_depth" {
			depth = family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	if depth != 1 || len(QueueOwners("shared")) != 2 {
		t.Errorf("the depth is %v, and the owners are %v", depth, QueueOwners("shared"))
	}
}

// synctest fails the test if a goroutine outlives it.
func TestDroppedQueueStopsReportingWithItsAttempt(t *testing.T) {
	as(t, "install", func() {})
	synctest.Test(t, func(t *testing.T) {
		var queue workqueue.TypedInterface[int]
		as(t, "dropped", func() { queue = workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[int]{Name: "dropped"}) })
		Forget("dropped", noGauges)
		time.Sleep(time.Second) // The clock is fake.
		if queue.Add(1); queue.Len() != 1 {
			t.Error("the queue no longer works")
		}
	})
}

func TestHangingCollectorCostsOnlyItsOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answer, calls := make(chan struct{}), 0
		collector := &boundedCollector{Collector: prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
			calls++
			<-answer
			out <- prometheus.NewGauge(prometheus.GaugeOpts{Name: "slow"})
		})}
		out := make(chan prometheus.Metric, 3)
		collector.Collect(out)
		collector.Collect(out)
		if synctest.Wait(); len(out) != 0 || calls != 1 {
			t.Errorf("while it hangs: %d series from %d calls", len(out), calls)
		}
		close(answer)
		if collector.Collect(out); len(out) != 1 {
			t.Errorf("once it answers: %d series", len(out))
		}
	})
}
