package pki

import (
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"k8s.io/client-go/util/keyutil"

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

// recording keeps the fingerprints of an earlier file from replacing those of a later one.
var recording sync.Mutex

// RecordRoots runs CheckRoots and records the keys' fingerprints for later checks.
func (s Store) RecordRoots() error {
	recording.Lock()
	defer recording.Unlock()
	return s.recordRoots()
}

// ReplaceKeyFile writes the service-account key or the encryption configuration. The content
// must share a key with the file. That key is recorded first, so CheckRoots passes after a
// crash at any point.
func (s Store) ReplaceKeyFile(path string, content []byte) error {
	recording.Lock()
	defer recording.Unlock()
	if err := s.recordRoots(); err != nil {
		return err
	}
	if err := atomicfile.Write(path, content); err != nil {
		return err
	}
	return s.recordRoots()
}

func (s Store) recordRoots() error {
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

// signingKeys returns the public half of each private key in the service-account key's file.
// The file has two while a rotation is under way.
func (s Store) signingKeys() (keys [][]byte, err error) {
	content, err := os.ReadFile(s.ServiceAccountKey())
	if err == nil {
		_, err = keyutil.ParsePrivateKeyPEM(content)
	}
	if err != nil {
		return nil, unusable(s.ServiceAccountKey(), err)
	}
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		key, _ := keyutil.ParsePrivateKeyPEM(pem.EncodeToMemory(block)) // other blocks are skipped, as upstream does
		if signer, ok := key.(crypto.Signer); ok {
			public, err := x509.MarshalPKIXPublicKey(signer.Public())
			if err != nil {
				return nil, unusable(s.ServiceAccountKey(), err)
			}
			keys = append(keys, public)
		}
	}
	if len(keys) == 0 {
		return nil, unusable(s.ServiceAccountKey(), errors.New("the key cannot sign"))
	}
	return keys, nil
}

// checkKeys requires each file to still hold at least one recorded key. This
// allows rotation by adding a key before the old one is removed.
func (s Store) checkKeys() (fingerprints, error) {
	signers, badSigning := s.signingKeys()
	secrets, badSecrets := s.encryptionKeys()
	if err := errors.Join(badSigning, badSecrets); err != nil {
		return nil, err
	}
	current, recorded := fingerprints{}, fingerprints{}
	for _, public := range signers {
		current.add(s.ServiceAccountKey(), public)
	}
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
