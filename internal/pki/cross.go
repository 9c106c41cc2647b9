package pki

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// crossSigners returns the other CAs under which a leaf must verify. It leaves out a CA that
// cannot sign, which is reported elsewhere and must not hold up this leaf's renewal.
func (s Store) crossSigners(leaf Leaf, ca *signer) []*signer {
	var parents []*signer
	if leaf.CrossSigner != "" {
		parents = s.trustedSigners(leaf.CrossSigner)
	}
	// While a new CA issues, peers that know only the old one must accept its leaves. The API
	// server knows both, and a user's certificate that the old CA vouched for would outlive an abort.
	forAPIServer := leaf.Authority == ClientCA && leaf.CrossSigner == ""
	if rotation, _ := s.Rotation(leaf.Authority); rotation.Phase == Issuing && !forAPIServer {
		parents = append(parents, s.trustedSigners(leaf.Authority)...)
	}
	// In a cluster that came from kubeadm, one CA is several authorities.
	return slices.DeleteFunc(parents, func(parent *signer) bool { return parent.cert.Equal(ca.cert) || !parent.validAt(time.Now()) })
}

// trustedSigners returns those of an authority's CAs that can be read. It has two during a rotation.
func (s Store) trustedSigners(authority Authority) []*signer {
	var signers []*signer
	if ca, err := s.read(authority); err == nil {
		signers = append(signers, ca)
	}
	if rotation, _ := s.Rotation(authority); rotation.InProgress() {
		_, other := rotation.Signing()
		if ca, err := parseSigner(other); err == nil {
			signers = append(signers, ca)
		}
	}
	return signers
}

// crossCertificates returns, as PEM, the certificates that make the leaf's CA an intermediate
// of its cross-signers. They have only the leaf's usages, so nothing that the client CA signs
// can pass for a server of the cross-signer's.
func (s Store) crossCertificates(leaf Leaf, ca *signer) (chain []byte, err error) {
	limits := leaf.template()
	for _, parent := range s.crossSigners(leaf, ca) {
		der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
			RawSubject: ca.cert.RawSubject, SubjectKeyId: ca.cert.SubjectKeyId,
			NotBefore: limits.NotBefore, NotAfter: limits.NotAfter,
			KeyUsage: x509.KeyUsageCertSign, ExtKeyUsage: limits.ExtKeyUsage,
			BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
		}, parent.cert, ca.cert.PublicKey, parent.key)
		if err != nil {
			return nil, err
		}
		chain = append(chain, pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: der})...)
	}
	return chain, nil
}

// hasCrossCertificates reports whether a stored leaf has the cross certificates that it needs, and no other.
func (s Store) hasCrossCertificates(leaf Leaf, ca *signer, pair tls.Certificate) bool {
	return slices.EqualFunc(pair.Certificate[1:], s.crossSigners(leaf, ca), func(der []byte, parent *signer) bool {
		cross, err := x509.ParseCertificate(der)
		return err == nil && cross.CheckSignatureFrom(parent.cert) == nil
	})
}

// NodeTrust returns, as PEM, the CAs with which a node can verify the API server both as a
// server and as a client. That is the serving CA alone, unless a user has supplied one whose
// constraints forbid the cross certificate.
func (s Store) NodeTrust() ([]byte, error) {
	if _, err := s.read(ServingCA); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(s.trustedSigners(ServingCA), func(ca *signer) bool { return !VouchesForClients(ca.cert) }) {
		return s.bundle(ServingCA, ClientCA)
	}
	return s.bundle(ServingCA)
}

// VouchesForClients reports whether a CA's constraints allow it to cross-sign the client CA.
func VouchesForClients(ca *x509.Certificate) bool {
	return !ca.MaxPathLenZero && (len(ca.ExtKeyUsage) == 0 || slices.Contains(ca.ExtKeyUsage, x509.ExtKeyUsageClientAuth))
}

// KubeletClientTrust returns, as PEM, the client CAs of a kubelet that joins without kubeadm.
// During a rotation of the serving CA they include that one, as kubeadm's always do. A kubelet
// names its client CAs in each handshake, which is the only sign that it has been given the new CA.
func (s Store) KubeletClientTrust() ([]byte, error) {
	if rotation, _ := s.Rotation(ServingCA); rotation.InProgress() { // CheckRoots reports a damaged record
		return s.bundle(ClientCA, ServingCA)
	}
	return s.bundle(ClientCA)
}

// bundle returns the certificates that the authorities trust, as PEM.
func (s Store) bundle(authorities ...Authority) (all []byte, err error) {
	for _, authority := range authorities {
		certs, err := os.ReadFile(s.CACert(authority))
		if err != nil {
			return nil, err
		}
		if all != nil {
			all = append(all, '\n')
		}
		all = append(all, certs...)
	}
	return all, nil
}
