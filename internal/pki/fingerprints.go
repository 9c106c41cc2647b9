package pki

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/descriptors"
)

// fingerprints maps a file's name to the digests of its keys. A CA's key can be
// checked against its certificate, but a corrupted service-account key or
// encryption key may still parse, so only a digest detects the damage.
type fingerprints map[string][]string

func (f fingerprints) add(file string, key []byte) {
	f[filepath.Base(file)] = append(f[filepath.Base(file)], fmt.Sprintf("%x", sha256.Sum256(key)))
}

func (s Store) fingerprintsFile() string { return s.path("fingerprints.json") }

// RecordRoots runs CheckRoots and records the keys' fingerprints for later checks.
func (s Store) RecordRoots() error {
	current, err := s.checkRoots()
	if err != nil {
		return err
	}
	data, err := json.Marshal(current)
	if err != nil {
		return err
	}
	return atomicfile.Write(s.fingerprintsFile(), data)
}

// checkKeys requires each file to still hold at least one recorded key. This
// allows rotation by adding a key before the old one is removed.
func (s Store) checkKeys() (fingerprints, error) {
	signing, badSigning := readKey(s.ServiceAccountKey())
	secrets, badSecrets := s.encryptionKeys()
	if err := errors.Join(badSigning, badSecrets); err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(signing.Public())
	if err != nil {
		return nil, unusable(s.ServiceAccountKey(), err)
	}
	current, recorded := fingerprints{}, fingerprints{}
	current.add(s.ServiceAccountKey(), public)
	for _, secret := range secrets {
		current.add(s.EncryptionConfig(), []byte(secret))
	}
	data, err := os.ReadFile(s.fingerprintsFile())
	if descriptors.Exhausted(err) {
		return nil, unusable(s.fingerprintsFile(), err)
	}
	// If the fingerprints are missing or damaged, the comparison is skipped.
	if err != nil || json.Unmarshal(data, &recorded) != nil {
		return current, nil
	}
	var errs []error
	for name, expected := range recorded {
		if !slices.ContainsFunc(current[name], func(digest string) bool { return slices.Contains(expected, digest) }) {
			errs = append(errs, fmt.Errorf("%s no longer holds the key that the cluster has been using; restore it from a backup, or if you replaced it on purpose, delete %s",
				s.path(name), s.fingerprintsFile()))
		}
	}
	return current, errors.Join(errs...)
}
