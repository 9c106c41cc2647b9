package process

import (
	"context"
	"net/http"
)

// upkeep keeps the cluster's certificates and data in order.
type upkeep struct{}

// prepareUpkeep runs before any component starts, and adds its routes to the control socket.
func (p *process) prepareUpkeep(*http.ServeMux) {}

// keepUp runs beside the components until ctx ends. An error stops the process.
func (p *process) keepUp(context.Context, *claims) error { return nil }
