package rotation

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/pki"
)

// authenticationConfigMap tells aggregated API servers whom to trust. Its entries are these.
const authenticationConfigMap = "extension-apiserver-authentication"

var authenticationEntries = map[pki.Authority]string{pki.ClientCA: "client-ca-file", pki.FrontProxyCA: "requestheader-client-ca-file"}

func concernsKubelets(authority pki.Authority) bool {
	return authority == pki.ServingCA || authority == pki.ClientCA || authority == pki.KubeletServingCA
}

// publish makes all that tells others of a CA follow a record. The controllers see to kube-root-ca.crt.
func (r *Rotator) publish(ctx context.Context, authority pki.Authority, record pki.Rotation) error {
	if r.published[authority] == record.Generation {
		return nil
	}
	if concernsKubelets(authority) {
		if err := nodes.WriteRenewScript(r.Store); err != nil {
			return err
		}
	}
	if entry := authenticationEntries[authority]; entry != "" && !record.InProgress() {
		// An operator may since have put a dropped CA back in the file.
		trusted, err := r.Store.TrustedCAs(authority)
		if err != nil {
			return err
		}
		dropped := slices.DeleteFunc(record.Dropped(), func(ca *x509.Certificate) bool { return pki.HasKeyOf(trusted, ca) })
		if err := retry(ctx, func(ctx context.Context) error { return r.distrust(ctx, entry, dropped) }); err != nil {
			return fmt.Errorf("taking the dropped CA out of the ConfigMap %s/%s: %w", metav1.NamespaceSystem, authenticationConfigMap, err)
		}
	}
	if authority == pki.ServingCA || authority == pki.ClientCA {
		if err := retry(ctx, r.Process.PublishForNodes); err != nil {
			return err
		}
	}
	r.published[authority] = record.Generation
	return nil
}

// distrust takes CAs out of an entry. Upstream adds CAs there, and removes only expired ones.
func (r *Rotator) distrust(ctx context.Context, entry string, dropped []*x509.Certificate) error {
	configMaps := r.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	stored, err := configMaps.Get(ctx, authenticationConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	trusted, _ := certutil.ParseCertsPEM([]byte(stored.Data[entry])) // an entry without certificates trusts nobody
	// A CA that was renewed with the same key is there once for each certificate.
	kept := slices.DeleteFunc(slices.Clone(trusted), func(cert *x509.Certificate) bool { return pki.HasKeyOf(dropped, cert) })
	if len(kept) == len(trusted) {
		return nil
	}
	encoded, err := certutil.EncodeCertificates(kept...)
	if err != nil {
		return err
	}
	stored.Data[entry] = string(encoded)
	_, err = configMaps.Update(ctx, stored, metav1.UpdateOptions{})
	return err
}
