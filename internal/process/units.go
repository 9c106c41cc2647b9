package process

import (
	"context"
	"net/http"
)

// prepareSplit adds the route of `master split` to the control socket.
func (p *process) prepareSplit(*http.ServeMux) {}

// renewUnits keeps the certificates of split units current.
func (p *process) renewUnits(context.Context, *claims) error { return nil }
