package process

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/split"
	"github.com/master/master/internal/unitcert"
)

// prepareSplit adds the route of `master split` to the control socket. Only the
// running process knows its configuration with the command line laid over it.
func (p *process) prepareSplit(routes *http.ServeMux) {
	control.Handle(routes, "POST /split", func(call *http.Request) (split.Result, error) {
		var request split.Request
		if err := json.Unmarshal([]byte(call.FormValue("request")), &request); err != nil {
			return split.Result{}, err
		}
		return split.Prepare(call.Context(), p.plane.Load(), p.runtime.Admin, request)
	})
}

// renewUnits plays this process's part in keeping split units' certificates current.
func (p *process) renewUnits(ctx context.Context, claimed *claims) error {
	resolved := p.plane.Load()
	if resolved.UsesOtherAPIServer() {
		return unitcert.KeepRenewed(ctx, claimed.cluster, func(err error) {
			if p.setProblem("the unit's certificate was not renewed", err); err != nil {
				p.log.Error("Cannot renew the unit's certificate", "err", err.Error())
			} else {
				p.log.Info("Renewed the unit's certificate")
			}
		})
	}
	if !resolved.RunsAPIServer() || !p.awaitStatuses(ctx, apiServes) {
		return nil
	}
	client, err := kubernetes.NewForConfig(claimed.cluster)
	if err != nil {
		return err
	}
	lifetime := func() time.Duration { return p.plane.Load().CertificateLifetime() }
	return unitcert.Signer{Client: client, PKI: resolved.PKI(), Lifetime: lifetime}.Run(ctx)
}
