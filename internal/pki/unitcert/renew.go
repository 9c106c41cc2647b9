package unitcert

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/certificate/csr"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
)

// KeepRenewed replaces the certificate of cluster whenever half of its life has passed, or
// clientCAFile shows that another CA signs now, until ctx ends. It reports the outcome of
// each try. A credential that `master split` did not issue is left alone.
func KeepRenewed(ctx context.Context, cluster *rest.Config, clientCAFile string, report func(error)) error {
	if cluster.CertFile == "" || cluster.CertFile != cluster.KeyFile {
		return nil
	}
	client, err := kubernetes.NewForConfig(cluster)
	if err != nil {
		return err
	}
	failed := false
	for pause := time.Minute; ; {
		pair, err := tls.LoadX509KeyPair(cluster.CertFile, cluster.CertFile)
		if err != nil {
			failed = true
			report(err)
		} else if cert := pair.Leaf; isUnitCert(cert) {
			life := cert.NotAfter.Sub(cert.NotBefore)
			// The pause is at most a minute, because the clock may jump or the host may sleep.
			if pause = min(life/20, time.Minute); time.Until(cert.NotAfter) < life/2 || isSuperseded(cert, clientCAFile) {
				if err := renew(ctx, client, cert, cluster.CertFile); ctx.Err() == nil {
					failed = err != nil
					report(err)
				}
			} else if failed {
				// Someone has replaced the file.
				failed = false
				report(nil)
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// isSuperseded reports whether a certificate is from the second CA of a rotation. The first in
// the file is the one that signs.
func isSuperseded(cert *x509.Certificate, clientCAFile string) bool {
	trusted, _ := certutil.CertsFromFile(clientCAFile) // the status port reports a bad file
	return slices.IndexFunc(trusted, func(ca *x509.Certificate) bool { return cert.CheckSignatureFrom(ca) == nil }) > 0
}

func isUnitCert(cert *x509.Certificate) bool {
	return len(cert.Subject.Organization) == 1 && strings.HasPrefix(cert.Subject.Organization[0], groupPrefix)
}

func renew(ctx context.Context, client kubernetes.Interface, current *x509.Certificate, file string) error {
	if time.Now().After(current.NotAfter) {
		return fmt.Errorf("%s expired at %s; run `master split` again for a new one", file, current.NotAfter.Format(time.RFC3339))
	}
	ctx, cancel := context.WithTimeout(ctx, min(time.Minute, time.Until(current.NotAfter)/2))
	defer cancel()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	request, err := certutil.MakeCSR(key, &current.Subject, nil, nil)
	if err != nil {
		return err
	}
	usages := []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth}
	name, uid, err := csr.RequestCertificateWithContext(ctx, client, request, "", signerName, nil, usages, key)
	if err != nil {
		return err
	}
	certPEM, err := csr.WaitForCertificate(ctx, client, name, uid)
	if err != nil {
		return fmt.Errorf("the request %s was not signed: %w", name, err)
	}
	if _, err := tls.X509KeyPair(certPEM, keyPEM); err != nil {
		return fmt.Errorf("the answer to %s: %w", name, err)
	}
	return atomicfile.Write(file, slices.Concat(certPEM, keyPEM))
}
