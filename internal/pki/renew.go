package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"time"
)

// Renew reissues the stored leaves that are due, whoever asked for them.
func (s Store) Renew(lifetime time.Duration) error {
	_, err := s.reissue(lifetime, false)
	return err
}

// Rotate gives every stored leaf a new key and certificate, and returns their names.
func (s Store) Rotate(lifetime time.Duration) ([]string, error) { return s.reissue(lifetime, true) }

func (s Store) reissue(lifetime time.Duration, all bool) (names []string, err error) {
	signers := map[Authority]*signer{}
	for _, authority := range authorities {
		if signers[authority], err = s.load(authority); err != nil {
			return nil, err
		}
	}
	stored, err := readCertificates(string(s), ".pem")
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, file := range stored {
		// Such a file is a user's, who was told to put a CA in this directory.
		if _, err := tls.LoadX509KeyPair(s.LeafFile(file.name), s.LeafFile(file.name)); err != nil || file.cert.IsCA {
			continue
		}
		for _, authority := range authorities {
			ca := signers[authority]
			if file.cert.CheckSignatureFrom(ca.cert) != nil {
				continue
			}
			if leaf := describe(file.name, authority, file.cert, lifetime); all || !leaf.satisfiedBy(file.cert, ca.cert) {
				_, err := s.replace(leaf, ca)
				names, errs = append(names, leaf.Name), append(errs, err)
			}
			break
		}
	}
	return names, errors.Join(errs...)
}

func describe(name string, authority Authority, cert *x509.Certificate, lifetime time.Duration) Leaf {
	leaf := Leaf{Name: name, Authority: authority, User: cert.Subject.CommonName, Groups: cert.Subject.Organization, Lifetime: lifetime}
	leaf.Hosts = append(leaf.Hosts, cert.DNSNames...)
	for _, ip := range cert.IPAddresses {
		leaf.Hosts = append(leaf.Hosts, ip.String())
	}
	return leaf
}
