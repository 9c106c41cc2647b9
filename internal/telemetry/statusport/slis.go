package statusport

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/component-base/metrics/prometheus/slis"
)

// These are the values of the label type.
const (
	healthz = "healthz"
	readyz  = "readyz"
)

// healthChecks is what a stock port has at /metrics/slis. Upstream's registry of the
// same families is global, and so holds the API server's checks.
type healthChecks struct {
	registry  *prometheus.Registry
	component string
	passes    func() bool
	probes    *prometheus.CounterVec
}

func newHealthChecks(component string, passes func() bool) healthChecks {
	h := healthChecks{registry: prometheus.NewRegistry(), component: component, passes: passes}
	own := promauto.With(h.registry)
	h.probes = own.NewCounterVec(prometheus.CounterOpts{
		Name: "kubernetes_healthchecks_total", Help: "Probes of the component's health, by their result.",
	}, []string{"name", "type", "status"})
	for _, kind := range []string{healthz, readyz} {
		h.probes.WithLabelValues(component, kind, string(slis.Success))
		// Upstream reports the result of the last probe, but no kubelet probes these ports.
		own.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "kubernetes_healthcheck", Help: "1 if the component is healthy, and otherwise 0.",
			ConstLabels: prometheus.Labels{"name": component, "type": kind},
		}, func() float64 {
			if passes() {
				return 1
			}
			return 0
		})
	}
	own.NewGauge(prometheus.GaugeOpts{
		Name: "process_start_time_seconds", Help: "When the process started, in Unix seconds.",
	}).Set(float64(legacyregistry.GetProcessStart().Unix()))
	return h
}

// count records the result of each call of a probe.
func (h healthChecks) count(kind string, probe http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		status := slis.Error
		if h.passes() {
			status = slis.Success
		}
		h.probes.WithLabelValues(h.component, kind, string(status)).Inc()
		probe.ServeHTTP(w, request)
	})
}
