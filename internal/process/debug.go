package process

import (
	"net/http"
	"net/http/pprof"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/telemetry/logging"
)

// addDebugRoutes adds the routes of `master log-level` and `master diagnose`. Profiles need no
// status.profiling here, because whoever reaches the control socket can read the keys too.
func (p *process) addDebugRoutes(mux *http.ServeMux) {
	control.Handle(mux, "GET /log-level", func(*http.Request) (logging.Verbosity, error) { return p.log.Verbosity(), nil })
	control.Handle(mux, "POST /log-level", p.setLogLevel)
	mux.Handle("GET /metrics", promhttp.HandlerFor(p.monitor.Metrics.Gatherer(), promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
}

func (p *process) setLogLevel(call *http.Request) (logging.Verbosity, error) {
	level, err := logging.ParseVerbosity(call.FormValue("level"))
	if err == nil {
		p.log.SetVerbosity(level)
	}
	return p.log.Verbosity(), err
}
