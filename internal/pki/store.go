// Package pki makes and keeps a cluster's certificate authorities, keys,
// certificates and kubeconfigs.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"k8s.io/client-go/util/keyutil"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/descriptors"
)

// Store is a directory of keys and certificates.
type Store string

func (s Store) path(name string) string { return filepath.Join(string(s), name) }

// ServiceAccountKey is the file of the key that signs service-account tokens.
func (s Store) ServiceAccountKey() string { return s.path("service-account.key") }

// CreateRoots creates any missing CA, service-account key or encryption key, and
// keeps the ones that a user has supplied. Call it only while no data depends on
// them. It can be interrupted and called again.
func (s Store) CreateRoots() error {
	if err := s.adoptRoots(); err != nil {
		return err
	}
	for _, authority := range Authorities {
		if err := s.CreateAuthority(authority); err != nil {
			return err
		}
	}
	return errors.Join(createIfMissing(s.ServiceAccountKey(), newKeyPEM), createIfMissing(s.EncryptionConfig(), newEncryptionConfig))
}

// CheckRoots names each root that is missing or damaged.
func (s Store) CheckRoots() error {
	_, err := s.checkRoots()
	return err
}

func (s Store) checkRoots() (fingerprints, error) {
	var errs []error
	for _, authority := range Authorities {
		_, err := s.read(authority)
		errs = append(errs, err)
	}
	current, err := s.checkKeys()
	return current, errors.Join(append(errs, err)...)
}

func createIfMissing(path string, create func() ([]byte, error)) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	data, err := create()
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

func newKeyPEM() ([]byte, error) {
	key, err := newKey()
	if err != nil {
		return nil, err
	}
	return keyutil.MarshalPrivateKeyToPEM(key)
}

func readKey(path string) (crypto.Signer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, unusable(path, err)
	}
	key, err := parseKey(data)
	if err != nil {
		return nil, unusable(path, err)
	}
	return key, nil
}

func parseKey(data []byte) (crypto.Signer, error) {
	key, err := keyutil.ParsePrivateKeyPEM(data)
	if err != nil {
		return nil, err
	}
	signer, ok := key.(crypto.Signer)
	if !ok {
		return nil, errors.New("the key cannot sign")
	}
	return signer, nil
}

// unusable explains why a root cannot be used. It blames the file only when the file is at fault.
func unusable(path string, cause error) error {
	problem := fmt.Sprintf("is unusable (%v)", cause)
	switch {
	case descriptors.Exhausted(cause):
		return fmt.Errorf("the process is out of file descriptors (%w); %s", cause, descriptors.Remedy)
	case errors.Is(cause, fs.ErrPermission):
		return fmt.Errorf("%w; run as the file's owner, or chown it to the user that runs master", cause)
	case errors.Is(cause, syscall.ENOMEM):
		return fmt.Errorf("the host is out of memory: %w", cause)
	case errors.Is(cause, fs.ErrNotExist):
		problem = "is missing"
	}
	return fmt.Errorf("%s %s; restore it from a backup, since a new one would not fit the cluster's data", path, problem)
}
