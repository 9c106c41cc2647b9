// Package bundle writes a set of files for another service or host, such as a
// split unit's or a kubelet's.
package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
)

// Files holds contents by file name, which may be a relative path.
type Files map[string][]byte

// Names lists the files in order.
func (f Files) Names() []string { return slices.Sorted(maps.Keys(f)) }

// CheckEmpty fails if dir is not empty. Call it before issuing credentials, so that none
// are issued for a Write that would fail.
func CheckEmpty(dir string) error {
	entries, err := os.ReadDir(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("%w; choose another directory with --output", err)
	case len(entries) > 0:
		return fmt.Errorf("%s already holds %s, and nothing is overwritten; choose an empty or new directory with --output", dir, entries[0].Name())
	}
	return nil
}

// Write creates the files in dir, readable only by their owner because they hold keys.
// It overwrites nothing, and removes the files that it created if it fails.
func (f Files) Write(dir string) (err error) {
	if err := makeParents(dir); err != nil {
		return err
	}
	var created []string
	defer func() {
		if err != nil {
			for _, path := range created {
				_ = os.Remove(path) // the first error is the one to report
			}
		}
	}()
	for _, name := range f.Names() {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		created = append(created, file.Name())
		_, err = file.Write(f[name])
		if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
			return err
		}
	}
	return nil
}

// makeParents creates the missing directories above path. Whatever the umask, anyone may
// pass through them, because a unit's own user must.
func makeParents(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(parent); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeParents(parent); err != nil {
		return err
	}
	if err := os.Mkdir(parent, 0o755); err != nil {
		return err
	}
	return os.Chmod(parent, 0o755)
}
