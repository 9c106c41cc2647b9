package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/files/atomicfile"
)

// Kind says who has to act before a certificate expires.
type Kind string

// The kinds.
const (
	// KindAuthority is a CA, which only its operator renews or rotates.
	KindAuthority Kind = "authority"
	// KindManaged is a leaf that master uses, and renews.
	KindManaged Kind = "managed"
	// KindIssued was handed out, and its holder needs a new one in time.
	KindIssued Kind = "issued"
)

// recordRetention is how long the record of an expired certificate is kept, to
// explain why its holder was locked out.
const recordRetention = 30 * 24 * time.Hour

// Certificate is an entry of the store's inventory.
type Certificate struct {
	// Name is unique within its kind.
	Name     string    `json:"name"`
	Kind     Kind      `json:"kind"`
	Subject  string    `json:"subject"`
	Groups   []string  `json:"groups,omitempty"`
	NotAfter time.Time `json:"notAfter"`
	File     string    `json:"file"`
	// Rotation is the phase of an authority that is being rotated.
	Rotation Phase `json:"rotation,omitempty"`

	// Parsed is the certificate itself.
	Parsed *x509.Certificate `json:"-"`
}

func (f certificateFile) describe(kind Kind) Certificate {
	subject := f.cert.Subject
	return Certificate{Name: f.name, Kind: kind, Subject: subject.CommonName, Groups: subject.Organization, NotAfter: f.cert.NotAfter, File: f.path, Parsed: f.cert}
}

// Certificates lists the authorities, the stored leaves and the credentials that
// were handed out. A store that does not exist has none.
func (s Store) Certificates() ([]Certificate, error) {
	var all []Certificate
	for _, place := range []struct {
		kind           Kind
		dir, extension string
	}{{KindAuthority, string(s), ".crt"}, {KindManaged, string(s), ".pem"}, {KindIssued, s.IssuedDir(), ".crt"}} {
		files, err := readCertificates(place.dir, place.extension)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if place.kind == KindAuthority {
				all = append(all, s.describeAuthority(file)...)
			} else {
				all = append(all, file.describe(place.kind))
			}
		}
	}
	return all, nil
}

// describeAuthority returns the CA that signs, and each other one that its file trusts.
func (s Store) describeAuthority(file certificateFile) []Certificate {
	// CheckRoots reports a damaged record or file.
	rotation, _ := s.Rotation(Authority(file.name))
	trusted, _ := certutil.CertsFromFile(file.path)
	_, other := rotation.Signing()
	var all []Certificate
	for i, cert := range trusted {
		entry := certificateFile{file.name, file.path, cert}.describe(KindAuthority)
		switch {
		case i == 0:
		case !rotation.InProgress() || !cert.Equal(other.Certificate()):
			entry.Name += fmt.Sprintf(".%d", i+1)
		case rotation.Phase == Issuing:
			entry.Name += ".old"
		default:
			entry.Name += ".new"
		}
		if rotation.InProgress() {
			entry.Rotation = rotation.Phase
		}
		all = append(all, entry)
	}
	return all
}

// UpdateRecord replaces the record of a named leaf, if the store has one, by a later certificate
// that another master has signed.
func (s Store) UpdateRecord(name string, certPEM []byte) error {
	recorded, missing := certutil.CertsFromFile(s.recordFile(name))
	cert := Credential{Cert: certPEM}.Certificate()
	signed := slices.ContainsFunc(s.trustedSigners(ClientCA), func(ca *signer) bool { return cert.CheckSignatureFrom(ca.cert) == nil })
	if missing != nil || !signed || !cert.NotBefore.After(recorded[0].NotBefore) {
		return nil
	}
	return s.record(name, certPEM)
}

func (s Store) recordFile(name string) string {
	return filepath.Join(s.IssuedDir(), url.PathEscape(name)+".crt")
}

// IssuedDir holds the certificates that were handed out.
func (s Store) IssuedDir() string { return s.path("issued") }

func (s Store) record(name string, certPEM []byte) error {
	earlier, err := readCertificates(s.IssuedDir(), ".crt")
	if err != nil {
		return err
	}
	for _, file := range earlier {
		if time.Since(file.cert.NotAfter) > recordRetention {
			_ = os.Remove(file.path) // another command may have removed it already
		}
	}
	if name == "" {
		digest := sha256.Sum256(certPEM)
		name = fmt.Sprintf("%s-%x", time.Now().UTC().Format("20060102"), digest[:6])
	}
	path := s.recordFile(name)
	if err := atomicfile.Write(path, certPEM); err != nil {
		return fmt.Errorf("recording the new certificate: %w", err)
	}
	// Under sudo, the master must still be able to read what root leaves here.
	info, err := os.Stat(string(s))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return errors.Join(os.Lchown(s.IssuedDir(), int(owner.Uid), int(owner.Gid)), os.Lchown(path, int(owner.Uid), int(owner.Gid)))
}

type certificateFile struct {
	name, path string
	cert       *x509.Certificate
}

// readCertificates skips damaged files. The code that uses such a file repairs or reports it.
func readCertificates(dir, extension string) ([]certificateFile, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var files []certificateFile
	for _, entry := range entries {
		if name, matches := strings.CutSuffix(entry.Name(), extension); matches {
			path := filepath.Join(dir, entry.Name())
			if certs, err := certutil.CertsFromFile(path); err == nil {
				files = append(files, certificateFile{name, path, certs[0]})
			}
		}
	}
	return files, nil
}
