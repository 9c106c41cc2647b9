package pki

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"

	certutil "k8s.io/client-go/util/cert"
)

// crossSigner returns nil if the leaf needs no cross-signer, or has one that cannot sign. Such an
// authority is reported elsewhere, and must not hold up this leaf's renewal.
func (s Store) crossSigner(leaf Leaf) *signer {
	if leaf.CrossSigner == "" {
		return nil
	}
	parent, _ := s.load(leaf.CrossSigner)
	// In a cluster that came from kubeadm, one CA is both authorities.
	if own, err := s.read(leaf.Authority); err == nil && parent != nil && own.cert.Equal(parent.cert) {
		return nil
	}
	return parent
}

// crossCertificate returns, as PEM, a certificate that makes the leaf's CA an intermediate
// of its cross-signer. It is valid for client authentication only, so nothing that this CA
// signs can pass for a server of the cross-signer's.
func (s Store) crossCertificate(leaf Leaf, ca *signer) ([]byte, error) {
	parent := s.crossSigner(leaf)
	if parent == nil {
		return nil, nil
	}
	validity := leaf.template()
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject: ca.cert.RawSubject, SubjectKeyId: ca.cert.SubjectKeyId,
		NotBefore: validity.NotBefore, NotAfter: validity.NotAfter,
		KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}, parent.cert, ca.cert.PublicKey, parent.key)
	if err != nil {
		return nil, err
	}
	return pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der}), nil
}

// hasCrossCertificate reports whether a stored leaf has the cross certificate that it needs, if any.
func (s Store) hasCrossCertificate(leaf Leaf, pair tls.Certificate) bool {
	parent := s.crossSigner(leaf)
	return parent == nil || slices.ContainsFunc(pair.Certificate[1:], func(der []byte) bool {
		cross, err := x509.ParseCertificate(der)
		return err == nil && cross.CheckSignatureFrom(parent.cert) == nil
	})
}

// NodeTrust returns, as PEM, the CAs with which a node can verify the API server both as a
// server and as a client. That is the serving CA alone, unless a user has supplied one whose
// constraints forbid the cross certificate.
func (s Store) NodeTrust() ([]byte, error) {
	serving, err := s.read(ServingCA)
	if err != nil {
		return nil, err
	}
	trusted, err := os.ReadFile(s.CACert(ServingCA))
	usages := serving.cert.ExtKeyUsage
	allowsClients := len(usages) == 0 || slices.Contains(usages, x509.ExtKeyUsageClientAuth)
	if err != nil || allowsClients && !serving.cert.MaxPathLenZero {
		return trusted, err
	}
	clientCA, err := os.ReadFile(s.CACert(ClientCA))
	return slices.Concat(trusted, []byte("\n"), clientCA), err
}
