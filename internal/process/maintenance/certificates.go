package maintenance

import (
	"context"
	"errors"
	"time"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/pki/unitcert"
	"github.com/master/master/internal/process/state"
)

const (
	maxRenewalInterval = time.Minute
	// maxRenewalPause is well below the shortest lifetime, which a reload may set at any time.
	maxRenewalPause = 10 * time.Second
)

// RotateCertificates reissues the process's certificates, and returns their names.
func (m *Maintenance) RotateCertificates() ([]string, error) {
	spec := m.state.Spec()
	if !spec.HasKeys() {
		return nil, errors.New("this process has no certificate authority; run this where the API server runs")
	}
	return spec.Issuer().Rotate()
}

func (m *Maintenance) lifetime() time.Duration { return m.state.Spec().Config.Certificates.Lifetime }

func (m *Maintenance) renewCertificates(ctx context.Context) error {
	checkPeriodically(ctx, m.lifetime, func() {
		issuer := m.state.Spec().Issuer()
		m.state.Problems.Report("certificates", errors.Join(issuer.Renew(), issuer.CheckAuthorities()))
	})
	return nil
}

// checkPeriodically calls check as often as the current lifetime needs, until ctx ends.
func checkPeriodically(ctx context.Context, lifetime func() time.Duration, check func()) {
	interval := func() time.Duration { return min(maxRenewalInterval, lifetime()/30) }
	var checked time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(maxRenewalPause, interval())):
		}
		if time.Since(checked) >= interval() {
			checked = time.Now()
			check()
		}
	}
}

// signForUnits answers the split units that ask to renew their certificates.
func (m *Maintenance) signForUnits(ctx context.Context) error {
	if !m.state.Supervisor.Await(ctx, state.APIServes) {
		return nil
	}
	client, err := kubernetes.NewForConfig(m.state.Cluster)
	if err != nil {
		return err
	}
	return unitcert.Signer{Client: client, PKI: m.state.Spec().PKI(), Lifetime: m.lifetime}.Run(ctx)
}

// renewUnitCertificate is the other side of signForUnits, in a split unit.
func (m *Maintenance) renewUnitCertificate(ctx context.Context) error {
	clientCAFile := string(m.state.Spec().Config.Status.ClientCAFile)
	return unitcert.KeepRenewed(ctx, m.state.Cluster, clientCAFile, func(err error) {
		if m.state.Problems.Set("the unit's certificate was not renewed", err); err != nil {
			m.state.Log.Error("Cannot renew the unit's certificate", "err", err.Error())
		} else {
			m.state.Log.Info("Renewed the unit's certificate")
		}
	})
}
