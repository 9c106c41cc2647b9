package collectors

import (
	"runtime"
	"slices"
	"sync"
	_ "unsafe" // for go:linkname

	"k8s.io/client-go/util/workqueue"
	_ "k8s.io/component-base/metrics/prometheus/workqueue" // This sets the provider that trackingProvider wraps.

	"github.com/master/master/internal/upstream/exits"
)

// The variable is linked because workqueue.SetProvider ignores every call after the first.
//
//go:linkname queueProvider k8s.io/client-go/util/workqueue.globalMetricsProvider
var queueProvider workqueue.MetricsProvider

// queueOwners is guarded by mu.
var queueOwners = map[string][]string{}

// QueueOwners returns the components that have made a work queue of this name,
// the latest first.
func QueueOwners(queue string) []string {
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(queueOwners[queue])
}

// trackingProvider records which component owns each queue, and clears the queue's
// gauges when the component's attempt ends.
type trackingProvider struct{ workqueue.MetricsProvider }

func (p trackingProvider) NewDepthMetric(queue string) workqueue.GaugeMetric {
	if component := exits.Current().Component(); component != "" {
		mu.Lock()
		others := slices.DeleteFunc(queueOwners[queue], func(other string) bool { return other == component })
		queueOwners[queue] = append([]string{component}, others...)
		mu.Unlock()
	}
	depth := &queueDepth{series: p.MetricsProvider.NewDepthMetric(queue)}
	onForget(depth.end)
	return depth
}

func (p trackingProvider) NewUnfinishedWorkSecondsMetric(queue string) workqueue.SettableGaugeMetric {
	return newQueueTimer(p.MetricsProvider.NewUnfinishedWorkSecondsMetric(queue))
}

func (p trackingProvider) NewLongestRunningProcessorSecondsMetric(queue string) workqueue.SettableGaugeMetric {
	return newQueueTimer(p.MetricsProvider.NewLongestRunningProcessorSecondsMetric(queue))
}

// queueDepth is one queue's share of the depth series. Queues with the same name share a series.
type queueDepth struct {
	mu sync.Mutex
	// series is nil once the attempt has ended.
	series workqueue.GaugeMetric
	share  int
}

func (d *queueDepth) Inc() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.series != nil {
		d.share++
		d.series.Inc()
	}
}

func (d *queueDepth) Dec() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.series != nil {
		d.share--
		d.series.Dec()
	}
}

func (d *queueDepth) end() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for range d.share {
		d.series.Dec()
	}
	d.series = nil
}

// queueTimer is the age of a queue's unfinished work.
type queueTimer struct {
	mu sync.Mutex
	// series is nil once the attempt has ended.
	series workqueue.SettableGaugeMetric
}

func newQueueTimer(series workqueue.SettableGaugeMetric) *queueTimer {
	timer := &queueTimer{series: series}
	onForget(timer.end)
	return timer
}

// Set is called only by a goroutine that each queue has for the purpose, twice a second
// until the queue is shut down. A constructor that fails drops its queues without shutting
// them down, so Set ends that goroutine once the attempt has ended.
func (t *queueTimer) Set(seconds float64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.series == nil {
		runtime.Goexit()
	}
	t.series.Set(seconds)
}

func (t *queueTimer) end() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.series.Set(0)
	t.series = nil
}
