package reload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

// inputs remembers the content of the files that each component last read. The
// operator edits those files in place, so an undo has no other copy to go back to.
type inputs struct {
	mu          sync.Mutex
	byComponent map[string]map[string][]byte
}

func (i *inputs) record(component string, files map[string][]byte) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.byComponent == nil {
		i.byComponent = map[string]map[string][]byte{}
	}
	i.byComponent[component] = files
}

// snapshot returns, by path, the files that the working components have read.
func (i *inputs) snapshot(statuses []supervisor.Status) map[string][]byte {
	i.mu.Lock()
	defer i.mu.Unlock()
	files := map[string][]byte{}
	for _, status := range statuses {
		if works(status) {
			maps.Copy(files, i.byComponent[status.Name])
		}
	}
	return files
}

// copiesDir holds the copies of files with which an undone reload runs.
func copiesDir(dir datadir.Dir) string { return filepath.Join(dir.Run(), "previous") }

// withFilesAsRead returns spec with each file that has changed since it was read
// replaced by a copy of what was read. The operator's own files stay as they are.
func withFilesAsRead(spec *wiring.Spec, read map[string][]byte) (_ *wiring.Spec, notes []string, err error) {
	copies := map[string]string{}
	for _, path := range slices.Sorted(maps.Keys(read)) {
		if now, err := userfile.ReadInput(path); err == nil && bytes.Equal(now, read[path]) {
			continue
		}
		if copies[path], err = writeCopy(copiesDir(spec.Dir), path, read[path]); err != nil {
			return nil, nil, err
		}
		notes = append(notes, fmt.Sprintf("Until the next reload, master uses the earlier content of %s, from %s.", path, copies[path]))
	}
	if len(copies) == 0 {
		return spec, nil, nil
	}
	cfg := *spec.Given
	if err := errors.Join(
		configfile.Edit(&cfg, func(path *config.Path) error {
			*path = config.Path(cmp.Or(copies[string(*path)], string(*path)))
			return nil
		}),
		configfile.Edit(&cfg, func(arg *config.Arg) error {
			arg.Value = cmp.Or(copies[arg.Value], arg.Value)
			return nil
		}),
	); err != nil {
		return nil, nil, err
	}
	restored, err := spec.WithConfig(&cfg)
	return restored, notes, err
}

// writeCopy puts content in a new directory, beside links to the other files of
// the original's directory, which the content may name by relative paths.
func writeCopy(parent, original string, content []byte) (path string, err error) {
	if original, err = filepath.Abs(original); err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return "", err
	}
	path = filepath.Join(dir, filepath.Base(original))
	if err := atomicfile.Write(path, content); err != nil {
		return "", err
	}
	source := filepath.Dir(original)
	siblings, _ := userfile.WithinTimeout(source, func() ([]fs.DirEntry, error) { return os.ReadDir(source) }) // most files name no other
	for _, sibling := range siblings {
		_ = os.Symlink(filepath.Join(source, sibling.Name()), filepath.Join(dir, sibling.Name())) // this fails for the copy's own name
	}
	return path, nil
}
