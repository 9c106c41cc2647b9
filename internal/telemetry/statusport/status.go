// Package statusport is the status port: health for anyone, metrics for those who
// may read them. It works while any component is down.
package statusport

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/metrics"
)

const shutdownTimeout = 200 * time.Millisecond

// Server is the status port of a process.
type Server struct {
	Certificates Certificates
	// ClientCAFile verifies client certificates. Empty means the cluster's
	// published client CA.
	ClientCAFile string
	// Cluster checks tokens and permissions. It is nil without an API server.
	Cluster  *rest.Config
	Statuses func() []supervisor.Status
	// AllSplit reports whether the process has no component to start.
	AllSplit  func() bool
	Metrics   *metrics.Metrics
	Profiling bool

	// stockPorts holds the number of each open stock port, by component.
	stockPorts sync.Map
}

// Serve answers on listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	return s.serve(ctx, listener, func(mux *http.ServeMux, g *guard) {
		mux.HandleFunc("GET /livez", s.live)
		mux.HandleFunc("GET /healthz", s.live)
		mux.HandleFunc("GET /readyz", s.ready)
		mux.HandleFunc("GET /stock-ports", s.listStockPorts)
		mux.Handle("GET /metrics", g.protect(expose(s.Metrics.Gatherer()), readsSeries))
		mux.Handle("GET /metrics/{view}", g.protect(s.byView(s.view), readsSeries))
		mux.Handle("GET /metrics/stock/{view}", g.protect(s.byView(s.stockView), readsSeries))
		mux.Handle("GET /metrics/resources", g.protect(expose(prometheus.GathererFunc(metrics.Resources)), readsResources))
		if s.Profiling {
			// pprof's cmdline handler is omitted, because flags can hold secrets.
			mux.Handle("/debug/pprof/", g.protect(http.HandlerFunc(pprof.Index), debugs))
			mux.Handle("/debug/pprof/profile", g.protect(http.HandlerFunc(pprof.Profile), debugs))
			mux.Handle("/debug/pprof/symbol", g.protect(http.HandlerFunc(pprof.Symbol), debugs))
			mux.Handle("/debug/pprof/trace", g.protect(http.HandlerFunc(pprof.Trace), debugs))
		}
	})
}

func (s *Server) serve(ctx context.Context, listener net.Listener, addRoutes func(*http.ServeMux, *guard)) error {
	serving := server.SecureServingInfo{Listener: listener}
	if err := s.Certificates.configure(&serving); err != nil {
		return fmt.Errorf("the status port's certificate: %w; check status.certFile and status.keyFile", err)
	}
	g, err := newGuard(s.ClientCAFile, s.Cluster)
	if err != nil {
		return fmt.Errorf("the status port's authentication: %w; check status.clientCAFile", err)
	}
	serving.ClientCA = g.clientCA
	mux := http.NewServeMux()
	addRoutes(mux, g)

	stopped, listenerStopped, err := serving.Serve(mux, shutdownTimeout, ctx.Done())
	if err != nil {
		return err
	}
	<-listenerStopped
	<-stopped
	return nil
}
