package units

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// DataDir is where a unit keeps its state, within its directory.
const DataDir = "data"

// Find returns the unit with a name or a directory. If the unit's directory is on this
// host, local is its path.
func (s Store) Find(nameOrDir string) (unit Unit, local string, err error) {
	all, err := s.List()
	if err != nil {
		return Unit{}, "", err
	}
	dir, err := filepath.Abs(nameOrDir)
	if err != nil {
		return Unit{}, "", err
	}
	if found := all.Where(func(u Unit) bool { return s.isDir(u, dir) }); len(found) == 1 {
		return found[0], dir, nil
	}
	found := all.Where(func(u Unit) bool { return u.Name == nameOrDir || u.Dir == dir })
	switch {
	case len(found) == 1 && s.isDir(found[0], found[0].Dir):
		return found[0], found[0].Dir, nil
	case len(found) == 1:
		return found[0], "", nil
	case len(found) > 1:
		return Unit{}, "", fmt.Errorf("several units have had the directory %s; name one of them:%s", dir, found.lines())
	case len(all) == 0:
		return Unit{}, "", errors.New("this master has no split unit; run this on the master that wrote the unit, with its --data-dir")
	default:
		return Unit{}, "", fmt.Errorf("this master has no unit %q; give the name or the directory of one of these:%s", nameOrDir, all.lines())
	}
}

func (l List) lines() (text string) {
	for _, unit := range l {
		text += "\n  " + unit.String()
	}
	return text
}

// isDir reports whether dir holds this very unit, and not one that was later written in its place.
func (s Store) isDir(unit Unit, dir string) bool {
	found, _ := Read(filepath.Join(dir, FileName)) // a missing record matches nothing
	return dir != "" && (found.Name == unit.Name || s.isEarlierDir(unit, dir))
}

// RunningFrom returns the ID of a process on this host that runs the unit in dir, or zero.
func RunningFrom(dir string) int {
	if dir == "" {
		return 0
	}
	entries, _ := os.ReadDir("/proc") // without /proc, no process is found
	for _, entry := range entries {
		pid, _ := strconv.Atoi(entry.Name())
		line, _ := os.ReadFile(filepath.Join("/proc", entry.Name(), "cmdline")) // the process may have ended
		args := strings.Split(string(line), "\x00")
		isStock := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--") && strings.Contains(arg, "-file="+dir+"/") })
		if pid > 0 && (isStock || slices.Contains(args, "start") && slices.Contains(args, filepath.Join(dir, DataDir))) {
			return pid
		}
	}
	return 0
}

// Wipe deletes what `master split` wrote in dir, and the unit's state. It returns the names
// of the other files there, and deletes dir if there are none.
func (u Unit) Wipe(dir string) (left []string, err error) {
	names := u.Files
	if len(names) == 0 {
		names = earlierFiles(dir)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	for _, name := range append(slices.Clone(names), DataDir) {
		if err := root.RemoveAll(name); err != nil {
			return nil, err
		}
	}
	entries, err := fs.ReadDir(root.FS(), ".")
	for _, entry := range entries {
		left = append(left, entry.Name())
	}
	if err == nil && len(left) == 0 {
		_ = os.Remove(dir) // it may be a mount point
	}
	return left, err
}
