package collectors

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// collectTimeout is well within Prometheus' default of ten seconds for a scrape.
const collectTimeout = 3 * time.Second

// boundedCollector leaves a slow collector's series out of a scrape. The API
// server's storage collector waits 20 s for an etcd that is down, and the whole
// scrape would wait with it.
type boundedCollector struct {
	prometheus.Collector

	mu sync.Mutex
	// current is shared by all scrapes, so that a collector that hangs is called only once.
	current *collection
}

type collection struct {
	metrics []prometheus.Metric
	done    chan struct{}
}

func (b *boundedCollector) Collect(out chan<- prometheus.Metric) {
	c := b.begin()
	select {
	case <-c.done:
		for _, metric := range c.metrics {
			out <- metric
		}
	case <-time.After(collectTimeout):
	}
}

func (b *boundedCollector) begin() *collection {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current != nil {
		return b.current
	}
	c, collected := &collection{done: make(chan struct{})}, make(chan prometheus.Metric)
	b.current = c
	go func() {
		defer close(collected)
		b.Collector.Collect(collected)
	}()
	go func() {
		defer close(c.done)
		for metric := range collected {
			c.metrics = append(c.metrics, metric)
		}
		b.mu.Lock()
		defer b.mu.Unlock()
		b.current = nil
	}()
	return c
}
