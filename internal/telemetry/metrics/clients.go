package metrics

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	dto "github.com/prometheus/client_model/go"
	clientmetrics "k8s.io/client-go/tools/metrics"
	_ "k8s.io/component-base/metrics/prometheus/restclient" // This sets the recorders that countClients wraps.

	"github.com/master/master/internal/upstream/exits"
)

// These are the families of client-go that the stock alerts and dashboards read.
const (
	clientRequests = "rest_client_requests_total"
	clientLatency  = "rest_client_request_duration_seconds"
)

// clientShare counts some of the process's requests, in the same form as upstream counts them all.
type clientShare struct {
	registry *prometheus.Registry
	requests *prometheus.CounterVec
	latency  *prometheus.HistogramVec
}

// clientShares holds a *clientShare for the scheduler, the controllers and each group,
// and under ProcessView one for all other clients.
var clientShares sync.Map

// countClients counts each request a second time, in the share of its component.
var countClients = sync.OnceFunc(func() {
	recorder := clientRecorder{clientmetrics.RequestResult, clientmetrics.RequestLatency}
	clientmetrics.RequestResult, clientmetrics.RequestLatency = recorder, recorder
})

type clientRecorder struct {
	results   clientmetrics.ResultMetric
	latencies clientmetrics.LatencyMetric
}

func (r clientRecorder) Increment(ctx context.Context, code, method, host string) {
	r.results.Increment(ctx, code, method, host)
	shareOf(exits.ComponentOf(ctx)).requests.WithLabelValues(code, method, host).Inc()
}

func (r clientRecorder) Observe(ctx context.Context, verb string, target url.URL, latency time.Duration) {
	r.latencies.Observe(ctx, verb, target, latency)
	shareOf(exits.ComponentOf(ctx)).latency.WithLabelValues(verb, target.Host).Observe(latency.Seconds())
}

func hasOwnClients(component string) bool {
	return component == scheduler || runsControllers(component)
}

func shareOf(component string) *clientShare {
	if !hasOwnClients(component) {
		component = ProcessView
	}
	share, found := clientShares.Load(component)
	if !found {
		share, _ = clientShares.LoadOrStore(component, newClientShare())
	}
	return share.(*clientShare)
}

// newClientShare sets no help text, because the series are served in upstream's families.
func newClientShare() *clientShare {
	registry := prometheus.NewRegistry()
	own := promauto.With(registry)
	return &clientShare{
		registry: registry,
		requests: own.NewCounterVec(prometheus.CounterOpts{Name: clientRequests}, []string{"code", "method", "host"}),
		latency: own.NewHistogramVec(prometheus.HistogramOpts{
			Name: clientLatency, Buckets: []float64{0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60},
		}, []string{"verb", "host"}),
	}
}

func (c *clientShare) series(name string) []*dto.Metric {
	families, _ := c.registry.Gather() // Two vectors cannot be inconsistent.
	for _, family := range families {
		if family.GetName() == name {
			return family.Metric
		}
	}
	return nil
}
