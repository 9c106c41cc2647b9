package process

import (
	"encoding/json"
	"net/http"

	"github.com/master/master/internal/migration/split"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/process/reload"
	"github.com/master/master/internal/supervisor"
)

// routes lists everything that a command can ask of the running process.
func (p *process) routes() *http.ServeMux {
	mux := http.NewServeMux()
	control.Handle(mux, "GET /status", p.report)
	control.Handle(mux, "GET /missing", func(call *http.Request) ([]string, error) {
		return p.readiness.Missing(call.Context())
	})
	control.Handle(mux, "POST /restart", func(call *http.Request) (supervisor.Status, error) {
		p.maintenance.RecordKeys()
		return p.Supervisor.Restart(call.FormValue("component"))
	})
	control.Handle(mux, "POST /reload", func(call *http.Request) (reload.Result, error) {
		return p.reloader.Reload(call.Context())
	})
	p.addDebugRoutes(mux)
	control.Handle(mux, "POST /certs/rotate", func(*http.Request) ([]string, error) {
		return p.maintenance.RotateCertificates()
	})
	control.Handle(mux, "POST /keys/rotate", p.maintenance.RotateKey)
	control.Handle(mux, "POST /keys/drop", p.maintenance.DropSigningKeys)
	control.Handle(mux, "POST /certs/rotate-ca", func(call *http.Request) (rotation.Result, error) {
		var request rotation.Request
		if err := json.Unmarshal([]byte(call.FormValue("request")), &request); err != nil {
			return rotation.Result{}, err
		}
		return p.maintenance.RotateCA(call.Context(), request)
	})
	control.Handle(mux, "GET /cluster", func(*http.Request) (nodes.Cluster, error) { return p.maintenance.Cluster() })
	control.Handle(mux, "POST /member/invite", p.maintenance.Invite)
	// The running process prepares a split, because only it knows the configuration with the
	// command-line overrides.
	control.Handle(mux, "POST /split", func(call *http.Request) (split.Result, error) {
		var request split.Request
		if err := json.Unmarshal([]byte(call.FormValue("request")), &request); err != nil {
			return split.Result{}, err
		}
		return p.splitter.Prepare(call.Context(), request)
	})
	control.Handle(mux, "POST /retire", func(call *http.Request) (split.Retired, error) {
		return p.splitter.Retire(call.Context(), call.FormValue("unit"))
	})
	return mux
}
