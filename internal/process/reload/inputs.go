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
	"github.com/master/master/pkg/config"
)

// inputs remembers the content of the files with which each component last became ready. The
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

// snapshot returns the files by path.
func (i *inputs) snapshot(names []string) map[string][]byte {
	i.mu.Lock()
	defer i.mu.Unlock()
	files := map[string][]byte{}
	for _, name := range names {
		maps.Copy(files, i.byComponent[name])
	}
	return files
}

// copiesDir holds the copies of files with which an undone reload runs.
func copiesDir(dir datadir.Dir) string { return filepath.Join(dir.Run(), "previous") }

// useFilesAsRead replaces, in cfg, each file that has changed since it was read by a
// copy of what was read. The operator's own files stay as they are.
func useFilesAsRead(cfg *config.Config, dir datadir.Dir, read map[string][]byte) (notes []string, err error) {
	changed := maps.Clone(read)
	maps.DeleteFunc(changed, func(path string, content []byte) bool {
		now, err := userfile.ReadInput(path)
		return err == nil && bytes.Equal(now, content)
	})
	copies := map[string]string{}
	replace := func(path *string) error {
		content, found := changed[*path]
		if found && copies[*path] == "" {
			copied, err := writeCopy(copiesDir(dir), *path, content)
			if err != nil {
				return err
			}
			copies[*path] = copied
		}
		*path = cmp.Or(copies[*path], *path)
		return nil
	}
	err = errors.Join(
		configfile.Edit(cfg, func(path *config.Path) error { return replace((*string)(path)) }),
		configfile.Edit(cfg, func(arg *config.Arg) error { return replace(&arg.Value) }))
	for _, path := range slices.Sorted(maps.Keys(changed)) {
		if copies[path] != "" {
			notes = append(notes, fmt.Sprintf("Until the next reload, master uses the earlier content of %s, from %s.", path, copies[path]))
		} else {
			notes = append(notes, fmt.Sprintf("%s has changed too, and master could not go back to its earlier content.", path))
		}
	}
	return notes, err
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
