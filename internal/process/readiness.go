package process

import (
	"context"
	"net/http"
)

// readiness follows whether the cluster is ready for use.
type readiness struct{}

// prepareReadiness runs before any component starts, and adds its routes to the control socket.
func (p *process) prepareReadiness(*http.ServeMux) {}

// followReadiness runs beside the components until ctx ends. An error stops the process.
func (p *process) followReadiness(context.Context, *claims) error { return nil }
