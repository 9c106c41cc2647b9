package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/master/master/internal/files/atomicfile"
)

// A replacement is built in stagingName, and is committed by renaming that directory to
// committedName. The next holder of the lock discards a staged replacement and completes
// a committed one, so an interruption leaves either the old cluster or the new.
const (
	stagingName   = "replacement.partial"
	committedName = "replacement"
)

// rename is a variable so that tests can interrupt a replacement.
var rename = os.Rename

// derived lists the paths that the next start regenerates. Their contents would not
// match new keys.
func (d Dir) derived() []string { return []string{d.AdminKubeconfig(), d.join("kubeconfigs")} }

// state lists the paths that make up the cluster in a directory.
func (d Dir) state() []string {
	return []string{d.MetadataFile(), d.LastConfig(), d.Etcd(), d.PKI(), d.Restored()}
}

// Replace replaces the directory's cluster with the one that fill writes to an empty
// directory. It returns the path to which the old cluster was moved, if there was one.
func (l *Lock) Replace(fill func(Dir) error) (displaced string, err error) {
	if _, err := l.FinishReplacement(); err != nil {
		return "", err
	}
	if err := l.dir.checkMovable(); err != nil {
		return "", err
	}
	staging := Dir(l.dir.join(stagingName))
	if err := staging.stage(fill); err != nil {
		return "", errors.Join(err, os.RemoveAll(string(staging)))
	}
	if err := move(string(staging), l.dir.join(committedName)); err != nil {
		return "", err
	}
	return l.FinishReplacement()
}

func (d Dir) stage(fill func(Dir) error) error {
	if err := os.Mkdir(string(d), 0o700); err != nil {
		return err
	}
	if err := fill(d); err != nil {
		return err
	}
	return atomicfile.SyncTree(string(d))
}

// checkMovable finds ahead of time what would make a rename fail.
func (d Dir) checkMovable() error {
	var own, part syscall.Stat_t
	if err := syscall.Stat(string(d), &own); err != nil {
		return err
	}
	for _, path := range []string{d.Etcd(), d.PKI(), d.Restored()} {
		// A symlink could be renamed, but then the new data would silently be on the wrong disk.
		if syscall.Stat(path, &part) == nil && part.Dev != own.Dev {
			return fmt.Errorf("%s is on another disk and cannot be moved aside; unmount it or remove the link, or use an empty --data-dir", path)
		}
	}
	return nil
}

// IsBeingReplaced reports whether a Replace has taken effect and has not finished. Until
// FinishReplacement, the directory may then hold parts of two clusters.
func (d Dir) IsBeingReplaced() bool { return exists(d.join(committedName)) }

// FinishReplacement completes a Replace that had taken effect, and discards one
// that had not. Call it before reading the directory.
func (l *Lock) FinishReplacement() (displaced string, err error) {
	d := l.dir
	if err := os.RemoveAll(d.join(stagingName)); err != nil {
		return "", err
	}
	incoming := Dir(d.join(committedName))
	if !exists(string(incoming)) {
		return "", nil
	}
	// Until this marker exists, the files in the data directory belong to the old cluster.
	cleared := incoming.join("cleared")
	if !exists(cleared) {
		if displaced, err = d.displace(incoming.join("outgoing")); err != nil {
			return "", err
		}
		if err := atomicfile.Write(cleared, nil); err != nil {
			return "", err
		}
	}
	for _, path := range incoming.state() {
		if err := move(path, d.join(filepath.Base(path))); err != nil {
			return "", err
		}
	}
	// Rename before deleting, so that a half-deleted directory is never mistaken for a
	// committed replacement.
	if err := move(string(incoming), d.join(stagingName)); err != nil {
		return "", err
	}
	return displaced, os.RemoveAll(d.join(stagingName))
}

// displace moves the cluster, by way of outgoing, to a data directory of its own.
func (d Dir) displace(outgoing string) (string, error) {
	for _, path := range append(d.state(), d.derived()...) {
		if err := move(path, filepath.Join(outgoing, filepath.Base(path))); err != nil {
			return "", err
		}
	}
	if !exists(outgoing) {
		return "", nil
	}
	kept := d.join("displaced", time.Now().UTC().Format("20060102T150405.000Z"))
	return kept, move(outgoing, kept)
}

// move renames durably, and does nothing if there is nothing to move.
func move(from, to string) error {
	if !exists(from) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	if err := rename(from, to); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(filepath.Dir(to)), atomicfile.SyncDir(filepath.Dir(from)))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}
