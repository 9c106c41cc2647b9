package statusport

import (
	"context"
	"encoding/json"
	"net"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/metrics"
)

// ServeStock answers on listener as the stock program of a component would:
// with that component's health and metrics at the usual paths.
func (s *Server) ServeStock(ctx context.Context, listener net.Listener, component string) error {
	if address, ok := listener.Addr().(*net.TCPAddr); ok {
		s.stockPorts.Store(component, address.Port)
		defer s.stockPorts.Delete(component)
	}
	checks := newHealthChecks(component, func() bool { return s.isReady(component) })
	return s.serve(ctx, listener, func(mux *http.ServeMux, g *guard) {
		mux.HandleFunc("GET /livez", s.live)
		mux.Handle("GET /healthz", checks.count(healthz, readiness(s.only(component))))
		mux.Handle("GET /readyz", checks.count(readyz, readiness(s.only(component))))
		mux.Handle("GET /metrics", g.protect(s.whileReady(component, s.Metrics.StockGatherer(component)), readsSeries))
		mux.Handle("GET /metrics/slis", g.protect(s.whileReady(component, checks.registry), readsSeries))
		if component == "scheduler" {
			mux.Handle("GET /metrics/resources", g.protect(s.whileReady(component, prometheus.GathererFunc(metrics.Resources)), readsResources))
		}
	})
}

func (s *Server) isReady(component string) bool {
	status, found := supervisor.Find(s.Statuses(), component)
	return found && status.State.Ready()
}

// whileReady fails a scrape while a component is down, as it would fail for a stock
// program that has exited. Alerts such as KubeSchedulerDown look at nothing else.
func (s *Server) whileReady(view string, gatherer prometheus.Gatherer) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if view != metrics.ProcessView && !s.isReady(view) {
			http.Error(w, view+" is not ready; `master status` says why", http.StatusServiceUnavailable)
			return
		}
		expose(gatherer).ServeHTTP(w, request)
	})
}

// listStockPorts answers with the open stock ports, by component.
func (s *Server) listStockPorts(w http.ResponseWriter, _ *http.Request) {
	ports := map[string]int{}
	for component, port := range s.stockPorts.Range {
		ports[component.(string)] = port.(int)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(ports) // fails only if the caller has gone
}
