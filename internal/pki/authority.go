package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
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

// authorities lists them all.
var authorities = []Authority{ServingCA, ClientCA, KubeletServingCA, FrontProxyCA, EtcdCA}

// clockSkew is how far back a certificate's validity begins, for hosts whose
// clock is behind.
const clockSkew = time.Hour

// CACert is the file of an authority's certificate.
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
		cert, err := certutil.NewSelfSignedCACert(certutil.Config{
			CommonName: fmt.Sprintf("master-%s-%d", authority, time.Now().Unix()),
			NotBefore:  time.Now().Add(-clockSkew),
		}, key)
		if err != nil {
			return nil, err
		}
		return certutil.EncodeCertificates(cert)
	})
}

type signer struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// load returns an authority that can sign now.
func (s Store) load(authority Authority) (*signer, error) {
	ca, err := s.read(authority)
	if err != nil {
		return nil, err
	}
	if now := time.Now(); now.Before(ca.cert.NotBefore) || now.After(ca.cert.NotAfter) {
		return nil, fmt.Errorf("%s is valid from %s to %s, and it is now %s; correct the clock, or renew the certificate with the same key",
			s.CACert(authority), ca.cert.NotBefore.Format(time.RFC3339), ca.cert.NotAfter.Format(time.RFC3339), now.UTC().Format(time.RFC3339))
	}
	return ca, nil
}

// read returns an authority even if it has expired, because snapshots must still
// save and restore it.
func (s Store) read(authority Authority) (*signer, error) {
	path := s.CACert(authority)
	certPEM, err := os.ReadFile(path)
	if err != nil {
		return nil, unusable(path, err)
	}
	key, err := readKey(s.CAKey(authority))
	if err != nil {
		return nil, err
	}
	keyPEM, err := os.ReadFile(s.CAKey(authority))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return nil, unusable(path, err)
	}
	if !pair.Leaf.IsCA {
		return nil, unusable(path, errors.New("it is not a CA certificate"))
	}
	// Upstream's signers do not accept a chain, and every other CA in the file would
	// be trusted too.
	if len(pair.Certificate) > 1 && (authority == ClientCA || authority == KubeletServingCA) {
		return nil, fmt.Errorf("%s holds %d certificates; keep only the one that belongs to %s", path, len(pair.Certificate), s.CAKey(authority))
	}
	return &signer{cert: pair.Leaf, key: key}, nil
}
