package pki

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// Authority names a certificate authority. Each purpose has its own, so that no
// certificate can pass for one of another kind.
type Authority string

// The authorities.
const (
	// ServingCA signs the certificates of the API server and the status port.
	ServingCA Authority = "serving-ca"
	// ClientCA signs the certificates of users, components and kubelets as clients.
	ClientCA Authority = "client-ca"
	// KubeletServingCA signs the certificates that kubelets serve.
	KubeletServingCA Authority = "kubelet-serving-ca"
	// FrontProxyCA signs the certificate with which the API server vouches for
	// users to aggregated API servers.
	FrontProxyCA Authority = "front-proxy-ca"
	// EtcdCA signs the certificates of etcd's members.
	EtcdCA Authority = "etcd-ca"
)

// Authorities lists them all.
var Authorities = []Authority{ServingCA, ClientCA, KubeletServingCA, FrontProxyCA, EtcdCA}

// Name is what an operator calls the authority.
func (a Authority) Name() string { return strings.TrimSuffix(string(a), "-ca") }

// Covers reports whether a leaf is of the kind that the authority signs. The signature alone
// does not tell in a cluster that came from kubeadm, where one CA is several authorities.
func (a Authority) Covers(leaf *x509.Certificate) bool {
	serves := slices.Contains(leaf.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	return a == EtcdCA || serves == (a == ServingCA || a == KubeletServingCA)
}

// clockSkew is how far back a certificate's validity begins, for hosts whose
// clock is behind.
const clockSkew = time.Hour

// CACert is the file of the certificates that an authority trusts. The first belongs to CAKey.
func (s Store) CACert(authority Authority) string { return s.path(string(authority) + ".crt") }

// CAKey is the file of an authority's key.
func (s Store) CAKey(authority Authority) string { return s.path(string(authority) + ".key") }

// CreateAuthority makes an authority that has no certificate yet.
func (s Store) CreateAuthority(authority Authority) error {
	return createIfMissing(s.CACert(authority), func() ([]byte, error) {
		if err := createIfMissing(s.CAKey(authority), newKeyPEM); err != nil {
			return nil, err
		}
		key, err := readKey(s.CAKey(authority))
		if err != nil {
			return nil, err
		}
		return newCACert(fmt.Sprintf("master-%s-%d", authority, time.Now().Unix()), key)
	})
}

func newCACert(name string, key crypto.Signer) ([]byte, error) {
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: name, NotBefore: time.Now().Add(-clockSkew)}, key)
	if err != nil {
		return nil, err
	}
	return certutil.EncodeCertificates(cert)
}

type signer struct {
	cert *x509.Certificate
	key  crypto.Signer
	// trusted has every certificate of the authority's file, with cert first.
	trusted []*x509.Certificate
	// files has the same as PEM.
	files Credential
}

// parseSigner finds the certificate that belongs to the key, wherever it is in its file.
func parseSigner(files Credential) (*signer, error) {
	certs, err := certutil.ParseCertsPEM(files.Cert)
	if err != nil {
		return nil, err
	}
	key, err := parseKey(files.Key)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(certs, func(cert *x509.Certificate) bool { return bytes.Equal(cert.RawSubjectPublicKeyInfo, public) })
	switch {
	case i < 0:
		return nil, errors.New("it does not match the CA's key")
	case !certs[i].IsCA:
		return nil, errors.New("it is not a CA certificate")
	case i > 0:
		certs = slices.Concat(certs[i:i+1], certs[:i], certs[i+1:])
		files.Cert, err = certutil.EncodeCertificates(certs...)
	}
	return &signer{cert: certs[0], key: key, trusted: certs, files: files}, err
}

func (ca *signer) validAt(now time.Time) bool {
	return !now.Before(ca.cert.NotBefore) && !now.After(ca.cert.NotAfter)
}

// load returns an authority that can sign now.
func (s Store) load(authority Authority) (*signer, error) {
	ca, err := s.read(authority)
	if err != nil {
		return nil, err
	}
	if now := time.Now(); !ca.validAt(now) {
		return nil, fmt.Errorf("%s is valid from %s to %s, and it is now %s; correct the clock, or renew the certificate with the same key",
			s.CACert(authority), ca.cert.NotBefore.Format(time.RFC3339), ca.cert.NotAfter.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return ca, nil
}

// read returns an authority even if it has expired, because snapshots must still
// save and restore it.
func (s Store) read(authority Authority) (*signer, error) {
	rotation, err := s.Rotation(authority)
	if err != nil {
		return nil, err
	}
	path := s.RotationFile(authority)
	files, _ := rotation.Signing()
	if !rotation.overridesFiles() {
		path = s.CACert(authority)
		if files, err = s.readFiles(authority); err != nil {
			return nil, err
		}
	}
	ca, err := parseSigner(files)
	if err != nil {
		return nil, unusable(path, err)
	}
	return ca, nil
}

func (s Store) readFiles(authority Authority) (files Credential, err error) {
	if files.Cert, err = os.ReadFile(s.CACert(authority)); err != nil {
		return Credential{}, unusable(s.CACert(authority), err)
	}
	// The key is parsed by itself, so that the error names the file that is at fault.
	if _, err := readKey(s.CAKey(authority)); err != nil {
		return Credential{}, err
	}
	files.Key, err = os.ReadFile(s.CAKey(authority))
	return files, err
}

// TrustedCAs returns the certificates in CACert.
func (s Store) TrustedCAs(authority Authority) ([]*x509.Certificate, error) {
	return certutil.CertsFromFile(s.CACert(authority))
}

// SigningKeyIDs returns the KeyID of the CA that signs for each authority now.
func (s Store) SigningKeyIDs() map[Authority]string {
	ids := map[Authority]string{}
	for _, authority := range Authorities {
		if ca, err := s.read(authority); err == nil { // CheckRoots reports the others
			ids[authority] = KeyID(ca.cert)
		}
	}
	return ids
}
