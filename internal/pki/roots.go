package pki

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
)

// Roots maps file names to the cluster's CAs, service-account key and encryption
// key. Every master of a cluster has the same roots, and everything else in a
// store can be reissued from them.
type Roots map[string][]byte

func (s Store) rootFiles() []string {
	files := []string{s.ServiceAccountKey(), s.EncryptionConfig()}
	for _, authority := range Authorities {
		files = append(files, s.CACert(authority), s.CAKey(authority))
	}
	return files
}

// ReadRoots returns the roots, if they are sound.
func (s Store) ReadRoots() (Roots, error) {
	if err := s.CheckRoots(); err != nil {
		return nil, err
	}
	roots, err := s.readRotations()
	if err != nil {
		return nil, err
	}
	before := maps.Clone(roots)
	for _, file := range s.rootFiles() {
		data, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		roots[filepath.Base(file)] = data
	}
	if after, err := s.readRotations(); err != nil || !maps.EqualFunc(before, after, bytes.Equal) {
		return nil, cmp.Or(err, errors.New("a CA was being rotated at that moment; try again"))
	}
	return roots, nil
}

// readRotations returns the records of the authorities that have been rotated.
func (s Store) readRotations() (Roots, error) {
	records := Roots{}
	for _, authority := range Authorities {
		data, err := os.ReadFile(s.RotationFile(authority))
		if err == nil {
			records[filepath.Base(s.RotationFile(authority))] = data
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return records, nil
}

// WriteRoots fills a new store with another's roots.
func (s Store) WriteRoots(roots Roots) error {
	for _, file := range s.rootFiles() {
		if err := atomicfile.Write(file, roots[filepath.Base(file)]); err != nil {
			return err
		}
	}
	for _, authority := range Authorities {
		file := s.RotationFile(authority)
		if record, found := roots[filepath.Base(file)]; found {
			if err := atomicfile.Write(file, record); err != nil {
				return err
			}
		}
	}
	return s.CheckRoots()
}

// adoptRoots restricts the permissions of the root files that a user has supplied,
// and converts them to plain UTF-8, the only encoding that upstream reads.
func (s Store) adoptRoots() error {
	for _, file := range s.rootFiles() {
		text, err := userfile.ReadText(file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		if err := atomicfile.Write(file, text); err != nil {
			return err
		}
		if err := os.Chmod(file, 0o600); err != nil {
			return fmt.Errorf("%w; chown the file to the user that runs master", err)
		}
	}
	return nil
}
