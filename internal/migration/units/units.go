// Package units keeps a master's record of the units that `master split` has written.
// The records lie beside those of the units' certificates, so snapshots carry both.
package units

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
)

// FileName is the copy of a unit's record in the unit's own directory.
const FileName = "unit.json"

// Unit is the record of one split unit.
type Unit struct {
	// Name is the service's name with a random suffix. The name of each of the unit's
	// certificates is Name, or begins with Name and a dot.
	Name      string `json:"name"`
	Component string `json:"component"`
	Service   string `json:"service"`
	Stock     bool   `json:"stock,omitempty"`
	// Dir is on the unit's host, and Files are what `master split` wrote there. Both are
	// empty for a unit from a release that kept no record.
	Dir   string   `json:"dir,omitempty"`
	Files []string `json:"files,omitempty"`
	// Authorities has the pki.KeyID of each CA that signed when the unit was written.
	Authorities map[pki.Authority]string `json:"authorities,omitempty"`

	// APIServerURL is where a component with a Lease calls the API server.
	APIServerURL string `json:"apiServerURL,omitempty"`
	// URL is where an API server or an etcd serves its clients.
	URL string `json:"url,omitempty"`
	// PeerURL is where an etcd serves other members.
	PeerURL string `json:"peerURL,omitempty"`
	// GatewayURL is where an API server reaches etcd through the master. It is empty
	// if the API server calls etcd directly.
	GatewayURL string `json:"gatewayURL,omitempty"`
}

// String names the unit for an operator.
func (u Unit) String() string {
	if u.Dir == "" {
		return u.Name
	}
	return u.Name + " in " + u.Dir
}

// Holds reports whether the record of a certificate with this name is one of the unit's.
func (u Unit) Holds(certificate string) bool {
	return certificate == u.Name || strings.HasPrefix(certificate, u.Name+".")
}

// List holds units, ordered by name.
type List []Unit

// Where returns the units that satisfy keep.
func (l List) Where(keep func(Unit) bool) List {
	return slices.DeleteFunc(slices.Clone(l), func(u Unit) bool { return !keep(u) })
}

// Of returns a component's units.
func (l List) Of(component string) List {
	return l.Where(func(u Unit) bool { return u.Component == component })
}

// Store is the records in one directory of keys.
type Store pki.Store

const suffix = ".unit.json"

func (s Store) dir() string { return pki.Store(s).IssuedDir() }

func (s Store) fileNames() ([]string, error) {
	entries, err := os.ReadDir(s.dir())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names, nil
}

// List returns the records that can be read, and an error for each of the others.
func (s Store) List() (list List, err error) {
	names, err := s.fileNames()
	for _, name := range names {
		if !strings.HasSuffix(name, suffix) {
			continue
		}
		if unit, damaged := Read(filepath.Join(s.dir(), name)); damaged == nil {
			list = append(list, unit)
		} else if !errors.Is(damaged, fs.ErrNotExist) {
			err = errors.Join(err, damaged)
		}
	}
	return list, err
}

// Read reads one record.
func Read(path string) (Unit, error) {
	var unit Unit
	text, err := os.ReadFile(path)
	if err == nil && (json.Unmarshal(text, &unit) != nil || unit.Name == "") {
		err = fmt.Errorf("%s is damaged; the master and the unit's directory each have this record, so copy the other one here", path)
	}
	return unit, err
}

// Encode returns the record as a file.
func (u Unit) Encode() []byte {
	text, _ := json.MarshalIndent(u, "", "  ") // strings always encode
	return append(text, '\n')
}

// Add records units.
func (s Store) Add(list ...Unit) error {
	for _, unit := range list {
		if err := atomicfile.Write(filepath.Join(s.dir(), unit.Name+suffix), unit.Encode()); err != nil {
			return err
		}
	}
	return nil
}

// Remove deletes the records of a unit's certificates, and then the unit's own.
func (s Store) Remove(unit Unit) error {
	names, err := s.fileNames()
	if err != nil {
		return err
	}
	certificates := slices.DeleteFunc(names, func(name string) bool {
		return !strings.HasPrefix(name, unit.Name+".") || name == unit.Name+suffix
	})
	for _, name := range append(certificates, unit.Name+suffix) {
		if err := os.Remove(filepath.Join(s.dir(), name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
