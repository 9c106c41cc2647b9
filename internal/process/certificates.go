package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/pki"
)

const (
	// clientCertificateReload is how often client-go looks for a renewed
	// certificate. The API server checks expiry on every request, so its own five
	// minutes would lock out the holder of a short-lived one.
	clientCertificateReload = 2 * time.Second
	maxRenewalInterval      = 10 * time.Second
	authorityWarning        = 90 * 24 * time.Hour
)

func (p *process) prepareCertificates(routes *http.ServeMux) {
	control.Handle(routes, "POST /certs/rotate", func(*http.Request) ([]string, error) { return p.plane.Load().RotateCredentials() })
}

// renewCertificates only replaces files. Servers watch theirs, and clients poll.
func (p *process) renewCertificates(ctx context.Context) error {
	if !p.plane.Load().RunsAPIServer() {
		return nil
	}
	for pause(ctx, min(maxRenewalInterval, p.plane.Load().CertificateLifetime()/30)) {
		resolved := p.plane.Load()
		p.noteProblem("certificates", errors.Join(resolved.RenewCredentials(), expiringAuthorities(resolved.PKI())))
	}
	return nil
}

func expiringAuthorities(store pki.Store) error {
	certificates, err := store.Certificates()
	errs := []error{err}
	for _, certificate := range certificates {
		if certificate.Kind == pki.KindAuthority && time.Until(certificate.NotAfter) < authorityWarning {
			errs = append(errs, fmt.Errorf("%s is valid until %s; renew it with the same key", certificate.File, certificate.NotAfter.Format(time.DateOnly)))
		}
	}
	return errors.Join(errs...)
}
