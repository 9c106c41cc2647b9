// Package statusport is the status port: health for anyone, metrics for those who
// may read them. It works while any component is down.
package statusport

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/metrics"
)

const (
	shutdownTimeout = 200 * time.Millisecond

	metricsPath   = "/metrics"
	resourcesPath = "/metrics/resources"
)

// Server is the status port of a process.
type Server struct {
	Certificates Certificates
	// ClientCAFile verifies client certificates. Empty means the cluster's
	// published client CA.
	ClientCAFile string
	// Cluster checks tokens and permissions. It is nil without an API server.
	Cluster   *rest.Config
	Statuses  func() []supervisor.Status
	Metrics   *metrics.Metrics
	Profiling bool
}

// Serve answers on listener until ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	return s.serve(ctx, listener, func(mux *http.ServeMux, g *guard) {
		mux.HandleFunc("GET /healthz", s.live)
		mux.Handle("GET /readyz", readiness(s.Statuses))
		mux.Handle("GET "+metricsPath, g.protect(expose(s.Metrics.Gatherer()), readsSeries))
		mux.Handle("GET "+metricsPath+"/{view}", g.protect(http.HandlerFunc(s.serveView), readsSeries))
		mux.Handle("GET "+resourcesPath, g.protect(expose(prometheus.GathererFunc(metrics.Resources)), readsResources))
		if s.Profiling {
			// pprof's cmdline handler is omitted, because flags can hold secrets.
			for name, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "symbol": pprof.Symbol, "trace": pprof.Trace} {
				mux.Handle("/debug/pprof/"+name, g.protect(handler, debugs))
			}
		}
	})
}

// ServeStock answers on listener as the stock program of a component would:
// with that component's health and metrics at the usual paths.
func (s *Server) ServeStock(ctx context.Context, listener net.Listener, component string) error {
	return s.serve(ctx, listener, func(mux *http.ServeMux, g *guard) {
		mux.Handle("GET /healthz", readiness(s.only(component)))
		mux.Handle("GET /readyz", readiness(s.only(component)))
		mux.Handle("GET "+metricsPath, g.protect(expose(s.Metrics.Gatherer(component)), readsSeries))
		if component == "scheduler" {
			mux.Handle("GET "+resourcesPath, g.protect(expose(prometheus.GathererFunc(metrics.Resources)), readsResources))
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
	mux.HandleFunc("GET /livez", s.live)
	addRoutes(mux, g)

	stopped, listenerStopped, err := serving.Serve(mux, shutdownTimeout, ctx.Done())
	if err != nil {
		return err
	}
	<-listenerStopped
	<-stopped
	return nil
}
