package units

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// StatusLeaf follows a unit's name and a dot in the name of its status port's certificate.
	StatusLeaf = "status"
	// StatusCertFile holds that certificate and its key, in the unit's directory.
	StatusCertFile = "status.pem"

	statusRecord = "." + StatusLeaf + ".crt"
)

// RecordEarlier records the units that a release without these records has split. That
// release recorded a client and a status certificate for each. apiServerURL is the
// cluster's address as of the last start.
func (s Store) RecordEarlier(apiServerURL string) error {
	names, err := s.fileNames()
	if err != nil {
		return err
	}
	for _, file := range names {
		name, isStatus := strings.CutSuffix(file, statusRecord)
		dash := strings.LastIndex(name, "-")
		if !isStatus || dash < 0 || !slices.Contains(names, name+".crt") || slices.Contains(names, name+suffix) {
			continue
		}
		unit := Unit{Name: name, Service: name[:dash], APIServerURL: apiServerURL}
		program, component, _ := strings.Cut(unit.Service, "-")
		if unit.Component, unit.Stock = component, program == "kube"; unit.Service == "kube-controller-manager" {
			unit.Component = "controllers"
		}
		if err := s.Add(unit); err != nil {
			return err
		}
	}
	return nil
}

// isEarlierDir recognises the directory of such a unit by its status port's certificate.
func (s Store) isEarlierDir(unit Unit, dir string) bool {
	recorded, _ := os.ReadFile(filepath.Join(s.dir(), unit.Name+statusRecord)) // a missing file matches nothing
	pair, _ := os.ReadFile(filepath.Join(dir, StatusCertFile))
	return len(recorded) > 0 && bytes.HasPrefix(pair, recorded)
}

// earlierFiles lists the files in dir that such a release may have written.
func earlierFiles(dir string) (names []string) {
	for _, pattern := range []string{"*.kubeconfig", "*.pem", "*.service", "copy-of-*", "?-copy-of-*", "client-ca.crt", "rbac.yaml", "master.yaml", "kube-scheduler.yaml"} {
		matches, _ := fs.Glob(os.DirFS(dir), pattern) // the patterns are well formed
		names = append(names, matches...)
	}
	return names
}
