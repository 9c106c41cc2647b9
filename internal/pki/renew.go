package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"time"
)

// Renew makes sure that each wanted leaf is stored and current, as Ensure does.
// It does the same for the other stored leaves, such as the leaf of a component that
// has been turned off. Every reissued leaf gets the given lifetime.
func (s Store) Renew(wanted []Leaf, lifetime time.Duration) error {
	_, err := s.reissue(wanted, lifetime, false)
	return err
}

// Rotate gives every leaf that Renew covers a new key and certificate, and returns
// their names.
func (s Store) Rotate(wanted []Leaf, lifetime time.Duration) ([]string, error) {
	return s.reissue(wanted, lifetime, true)
}

func (s Store) reissue(wanted []Leaf, lifetime time.Duration, force bool) (names []string, err error) {
	signers := map[Authority]*signer{}
	var errs []error
	for _, authority := range Authorities {
		// An authority that cannot sign does not hold up the renewals of the others.
		if signers[authority], err = s.load(authority); err != nil && force {
			return nil, err
		}
		errs = append(errs, err)
	}
	leaves, err := s.storedLeaves()
	if err != nil {
		return nil, err
	}
	for _, leaf := range wanted {
		leaves[leaf.Name] = leaf
	}
	for _, name := range slices.Sorted(maps.Keys(leaves)) {
		leaf := leaves[name]
		if leaf.Lifetime = lifetime; signers[leaf.Authority] == nil {
			continue
		}
		if _, current := s.current(leaf, signers[leaf.Authority]); force || !current {
			_, err := s.replace(leaf, signers[leaf.Authority])
			names, errs = append(names, name), append(errs, err)
		}
	}
	return names, errors.Join(errs...)
}

// storedLeaves describes, by name, the stored leaves that one of the authorities issued.
func (s Store) storedLeaves() (map[string]Leaf, error) {
	stored, err := readCertificates(string(s), ".pem")
	if err != nil {
		return nil, err
	}
	signers := map[Authority][]*signer{}
	for _, authority := range Authorities {
		signers[authority] = s.trustedSigners(authority)
	}
	leaves := map[string]Leaf{}
	for _, file := range stored {
		// A CA, or a certificate without its key, is a file that a user has put here.
		if _, err := tls.LoadX509KeyPair(file.path, file.path); err != nil || file.cert.IsCA {
			continue
		}
		signed := func(a Authority) bool {
			return a.Covers(file.cert) && slices.ContainsFunc(signers[a], func(ca *signer) bool { return file.cert.CheckSignatureFrom(ca.cert) == nil })
		}
		if i := slices.IndexFunc(Authorities, signed); i >= 0 {
			leaves[file.name] = describe(file.name, Authorities[i], file.cert)
		}
	}
	return leaves, nil
}

func describe(name string, authority Authority, cert *x509.Certificate) Leaf {
	leaf := Leaf{Name: name, Authority: authority, User: cert.Subject.CommonName, Groups: cert.Subject.Organization}
	leaf.Hosts = append(leaf.Hosts, cert.DNSNames...)
	for _, ip := range cert.IPAddresses {
		leaf.Hosts = append(leaf.Hosts, ip.String())
	}
	return leaf
}
