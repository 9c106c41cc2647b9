package pki

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
)

// Phase is how far the rotation of an authority has come.
//
//	Trusting → Issuing → Finished
//	    ↓       ↓  ↑
//	    └──► Reverting → Aborted
type Phase string

// The phases. The first three trust both CAs.
const (
	// Trusting issues from the old CA until every master trusts the new one.
	Trusting Phase = "Trusting"
	// Issuing issues from the new CA.
	Issuing Phase = "Issuing"
	// Reverting issues from the old CA again.
	Reverting Phase = "Reverting"
	// Finished has only the new CA.
	Finished Phase = "Finished"
	// Aborted has only the old CA.
	Aborted Phase = "Aborted"
)

// Rotation is the record of an authority's latest rotation. An authority's certificate and key
// are two files, which cannot be replaced together. So this record is written first, in one
// step, and it overrides those files until they follow it. The zero value means that the
// authority has never been rotated.
type Rotation struct {
	// Generation grows with each change, so that masters can tell which record is the latest.
	Generation int   `json:"generation"`
	Phase      Phase `json:"phase"`
	// The CA that has been dropped has no key.
	Old Credential `json:"old"`
	New Credential `json:"new"`
	// SealingKey encrypts the record on its way to other masters. It derives from the old CA's key.
	SealingKey []byte `json:"sealingKey"`
	// FirstPublicKey is that of the authority's very first CA.
	FirstPublicKey []byte `json:"firstPublicKey"`
	// NewHasIssued is set once the rotation has reached Issuing.
	NewHasIssued bool `json:"newHasIssued,omitempty"`
	// Settled is set once the rotation has ended and the authority's files have been written.
	// From then on they count again, so that an operator can renew the certificate.
	Settled bool `json:"settled,omitempty"`
}

// InProgress reports whether both CAs are trusted.
func (r Rotation) InProgress() bool {
	return r.Phase == Trusting || r.Phase == Issuing || r.Phase == Reverting
}

// overridesFiles reports whether the record, and not the authority's files, says which CA signs.
func (r Rotation) overridesFiles() bool { return r.Phase != "" && !r.Settled }

// Signing returns the CA that signs in this phase, and the other one.
func (r Rotation) Signing() (signing, other Credential) {
	if r.Phase == Issuing || r.Phase == Finished {
		return r.New, r.Old
	}
	return r.Old, r.New
}

// Next returns the record that follows this one, in the given phase.
func (r Rotation) Next(phase Phase) Rotation {
	r.Generation, r.Phase, r.Settled = r.Generation+1, phase, false
	switch phase {
	case Issuing:
		r.NewHasIssued = true
	case Finished:
		r.Old.Key = nil
	case Aborted:
		r.New.Key = nil
	}
	return r
}

// trusted returns the trusted certificates as PEM, with the signing CA's first.
func (r Rotation) trusted() []byte {
	signing, other := r.Signing()
	if !r.InProgress() {
		return signing.Cert
	}
	return slices.Concat(bytes.TrimSpace(signing.Cert), []byte("\n"), other.Cert)
}

// Dropped returns the certificates that are no longer trusted once the rotation has ended.
func (r Rotation) Dropped() []*x509.Certificate {
	signing, other := r.Signing()
	// A record is checked before it is put in force, and the zero value has no certificates.
	kept, _ := certutil.ParseCertsPEM(signing.Cert)
	dropped, _ := certutil.ParseCertsPEM(other.Cert)
	return slices.DeleteFunc(dropped, func(cert *x509.Certificate) bool { return HasKeyOf(kept, cert) })
}

// HasKeyOf reports whether one of certs has the public key of cert.
func HasKeyOf(certs []*x509.Certificate, cert *x509.Certificate) bool {
	return slices.ContainsFunc(certs, func(each *x509.Certificate) bool { return KeyID(each) == KeyID(cert) })
}

// Certificate returns the credential's first certificate. It is empty if there is none.
func (c Credential) Certificate() *x509.Certificate {
	certs, err := certutil.ParseCertsPEM(c.Cert)
	if err != nil {
		return &x509.Certificate{}
	}
	return certs[0]
}

// KeyID is a short name for the public key of a certificate.
func KeyID(cert *x509.Certificate) string {
	digest := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return fmt.Sprintf("%x", digest[:8])
}

// RotationFile holds the record of an authority's latest rotation.
func (s Store) RotationFile(authority Authority) string {
	return s.path(string(authority) + ".rotation")
}

func (s Store) signerFile(authority Authority) string { return s.path(string(authority) + ".signer") }

// SigningCert is a file with only the certificate that belongs to CAKey, as upstream's
// signers demand. It is CACert, unless that holds several.
func (s Store) SigningCert(authority Authority) string {
	if certs, _ := s.TrustedCAs(authority); len(certs) > 1 { // CheckRoots reports a damaged file
		return s.signerFile(authority)
	}
	return s.CACert(authority)
}

// Rotation reads the record of an authority's latest rotation.
func (s Store) Rotation(authority Authority) (Rotation, error) {
	path := s.RotationFile(authority)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Rotation{}, nil
	} else if err != nil {
		return Rotation{}, unusable(path, err)
	}
	var r Rotation
	// The parser's error is dropped because it could quote a key.
	if json.Unmarshal(data, &r) != nil || !r.InProgress() && r.Phase != Finished && r.Phase != Aborted {
		return Rotation{}, unusable(path, errors.New("it is not the record of a rotation"))
	}
	return r, nil
}

// NewRotation returns the first record of a rotation, and writes nothing. It makes the new CA,
// unless one is supplied.
func (s Store) NewRotation(authority Authority, supplied *Credential) (Rotation, error) {
	last, err := s.Rotation(authority)
	if err != nil {
		return Rotation{}, err
	}
	old, err := s.load(authority)
	if err != nil {
		return Rotation{}, err
	}
	r := Rotation{Generation: last.Generation + 1, Phase: Trusting, Old: old.files, FirstPublicKey: s.FirstPublicKey(authority)}
	if r.SealingKey, err = s.SealingKey(authority); err != nil {
		return Rotation{}, err
	}
	if supplied != nil {
		r.New, err = s.checkSupplied(authority, *supplied, old.cert)
		return r, err
	}
	key, err := newKey()
	if err != nil {
		return Rotation{}, err
	}
	if r.New.Key, err = keyutil.MarshalPrivateKeyToPEM(key); err != nil {
		return Rotation{}, err
	}
	// A TLS server lists the CAs that it trusts by name, so no two may share one.
	r.New.Cert, err = newCACert(fmt.Sprintf("master-%s-%d-%d", authority, time.Now().Unix(), r.Generation), key)
	return r, err
}

func parseSupplied(supplied Credential) (*signer, error) {
	ca, err := parseSigner(supplied)
	if err != nil {
		return nil, fmt.Errorf("the new CA needs a PEM certificate, and its key without a passphrase: %w", err)
	}
	return ca, nil
}

// LeadsTo reports whether an operator's CA is the rotation's new one.
func (r Rotation) LeadsTo(supplied Credential) (bool, error) {
	ca, err := parseSupplied(supplied)
	return err == nil && ca.cert.Equal(r.New.Certificate()), err
}

// checkSupplied returns an operator's CA without whatever else its files hold.
func (s Store) checkSupplied(authority Authority, supplied Credential, old *x509.Certificate) (Credential, error) {
	ca, err := parseSupplied(supplied)
	if err != nil {
		return Credential{}, err
	}
	switch cert := ca.cert; {
	case cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return Credential{}, errors.New("the new CA's key usage does not let it sign certificates")
	case !ca.validAt(time.Now()):
		return Credential{}, fmt.Errorf("the new CA is valid only from %s to %s", cert.NotBefore.Format(time.RFC3339), cert.NotAfter.Format(time.RFC3339))
	case bytes.Equal(cert.RawSubject, old.RawSubject):
		return Credential{}, fmt.Errorf("the new CA has the old one's subject, %s; give it another", old.Subject)
	}
	for _, other := range Authorities {
		if existing, err := s.read(other); err == nil && KeyID(existing.cert) == KeyID(ca.cert) {
			return Credential{}, fmt.Errorf("the new CA has the key of %s; give it a key of its own", s.CACert(other))
		}
	}
	// Each certificate in the file is trusted, so a root that the two CAs share would keep the old
	// one's certificates valid. Only the serving CA has users, such as OpenSSL, that demand the root.
	if authority != ServingCA {
		ca.trusted = ca.trusted[:1]
	}
	certs, badCerts := certutil.EncodeCertificates(ca.trusted...)
	key, badKey := keyutil.MarshalPrivateKeyToPEM(ca.key)
	return Credential{Cert: certs, Key: key}, errors.Join(badCerts, badKey)
}

// SealingKey returns the key that seals a rotation which begins now. Only a holder of the
// authority's key can derive it.
func (s Store) SealingKey(authority Authority) ([]byte, error) {
	ca, err := s.read(authority)
	if err != nil {
		return nil, err
	}
	secret, err := x509.MarshalPKCS8PrivateKey(ca.key)
	digest := sha256.Sum256(slices.Concat([]byte("rotation of "+authority), secret))
	return digest[:], err
}

// FirstPublicKey returns the public key of an authority's very first CA, which no rotation
// changes. It is nil if the authority cannot be read.
func (s Store) FirstPublicKey(authority Authority) []byte {
	if rotation, _ := s.Rotation(authority); rotation.FirstPublicKey != nil { // CheckRoots reports a damaged record
		return rotation.FirstPublicKey
	}
	if ca, err := s.read(authority); err == nil {
		return ca.cert.RawSubjectPublicKeyInfo
	}
	// A store whose key is damaged still belongs to its cluster.
	certs, err := s.TrustedCAs(authority)
	if err != nil {
		return nil
	}
	return certs[0].RawSubjectPublicKeyInfo
}

// SetRotation records a rotation, and makes the authority's files follow it.
func (s Store) SetRotation(authority Authority, r Rotation) error {
	r.Settled = false
	if err := s.writeRotation(authority, r); err != nil {
		return err
	}
	return s.syncFiles(authority)
}

func (s Store) writeRotation(authority Authority, r Rotation) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.RotationFile(authority), data)
}

// SyncFiles writes the files that derive from each authority, and those that an interrupted
// SetRotation has left unwritten.
func (s Store) SyncFiles() error {
	var errs []error
	for _, authority := range Authorities {
		errs = append(errs, s.syncFiles(authority))
	}
	return errors.Join(errs...)
}

func (s Store) syncFiles(authority Authority) error {
	r, err := s.Rotation(authority)
	if err != nil {
		return err
	}
	// A damaged record must not overwrite sound files.
	ca, err := s.read(authority)
	if err != nil {
		return err
	}
	// The signer's file is written before CACert makes SigningCert name it. Once there, it is
	// kept up to date, because running controllers watch it.
	several := r.InProgress() || len(ca.trusted) > 1
	if _, missing := os.Stat(s.signerFile(authority)); several || missing == nil {
		alone, err := certutil.EncodeCertificates(ca.cert)
		if err != nil {
			return err
		}
		if err := atomicfile.Write(s.signerFile(authority), alone); err != nil {
			return err
		}
	}
	if r.overridesFiles() {
		err = errors.Join(atomicfile.Write(s.CACert(authority), r.trusted()), atomicfile.Write(s.CAKey(authority), ca.files.Key))
	} else if several {
		// Readers of the file take its first certificate for the one that signs.
		err = atomicfile.Write(s.CACert(authority), ca.files.Cert)
	}
	if err != nil || r.InProgress() || !r.overridesFiles() {
		return err
	}
	r.Settled = true
	return s.writeRotation(authority, r)
}
