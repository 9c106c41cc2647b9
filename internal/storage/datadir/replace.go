package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
)

// A replacement is built in stagingName, and is committed by renaming that directory to
// committedName. The next holder of the lock discards a staged replacement and completes
// a committed one, so an interruption leaves either the old cluster or the new.
const (
	stagingName   = "replacement.partial"
	committedName = "replacement"
	displacedName = "displaced"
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
// directory. It says where the old cluster is kept, if there was one: in one path, or in
// two if etcd has a disk of its own.
func (l *Lock) Replace(fill func(Dir) error) (displaced string, err error) {
	if _, err := l.FinishReplacement(); err != nil {
		return "", err
	}
	if err := l.dir.CheckReplaceable(); err != nil {
		return "", err
	}
	if err := l.dir.stage(fill); err != nil {
		return "", errors.Join(err, l.dir.discardStaged())
	}
	if err := move(l.dir.join(stagingName), l.dir.join(committedName)); err != nil {
		return "", err
	}
	return l.FinishReplacement()
}

func (d Dir) stage(fill func(Dir) error) error {
	staging, anchored := Dir(d.join(stagingName)), isAnchored(d.Etcd())
	if err := os.Mkdir(string(staging), 0o700); err != nil {
		return err
	}
	if anchored {
		if err := d.stageOnEtcdDisk(staging); err != nil {
			return err
		}
	}
	if err := fill(staging); err != nil {
		return err
	}
	if anchored {
		if err := errors.Join(atomicfile.SyncTree(d.etcdStaging()), atomicfile.SyncDir(d.Etcd())); err != nil {
			return err
		}
	}
	return atomicfile.SyncTree(string(staging))
}

func (d Dir) discardStaged() error {
	if isAnchored(d.Etcd()) {
		if err := os.RemoveAll(d.etcdStaging()); err != nil {
			return err
		}
	}
	return os.RemoveAll(d.join(stagingName))
}

// CheckReplaceable finds ahead of time what would make a rename in Replace fail.
func (d Dir) CheckReplaceable() error {
	member := filepath.Join(d.Etcd(), memberName)
	for _, path := range []string{d.PKI(), d.Restored(), d.join(displacedName), member, filepath.Join(member, "wal"), filepath.Join(member, "snap")} {
		// A symlink could be renamed, but then the new data would silently be on the wrong disk.
		if isOnOtherDisk(path) {
			return fmt.Errorf("%s is on another disk, which works only for the whole of %s; unmount it or remove the link, or use an empty --data-dir", path, d.Etcd())
		}
	}
	return d.CheckEtcdLink()
}

// IsBeingReplaced reports whether a Replace has taken effect and has not finished. Until
// FinishReplacement, the directory may then hold parts of two clusters.
func (d Dir) IsBeingReplaced() bool { return userfile.MayExist(d.join(committedName)) }

// FinishReplacement completes a Replace that had taken effect, and discards one
// that had not. Call it before reading the directory.
func (l *Lock) FinishReplacement() (displaced string, err error) {
	d := l.dir
	if !d.IsBeingReplaced() {
		return "", d.discardStaged()
	}
	incoming := Dir(d.join(committedName))
	onEtcdDisk, err := d.hasStagedOnEtcdDisk(incoming)
	if err != nil {
		return "", err
	}
	// Until this marker exists, the files in the data directory belong to the old cluster.
	cleared := incoming.join("cleared")
	if !userfile.MayExist(cleared) {
		if displaced, err = d.displace(Dir(incoming.join("outgoing")), onEtcdDisk); err != nil {
			return "", err
		}
		if err := atomicfile.Write(cleared, nil); err != nil {
			return "", err
		}
	}
	if onEtcdDisk {
		if err := d.installOnEtcdDisk(incoming); err != nil {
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
	return displaced, d.discardStaged()
}

// displace moves the cluster, by way of outgoing, to a data directory of its own.
func (d Dir) displace(outgoing Dir, onEtcdDisk bool) (string, error) {
	paths := append(d.state(), d.derived()...)
	if onEtcdDisk {
		if err := d.displaceOnEtcdDisk(outgoing); err != nil {
			return "", err
		}
		paths = slices.DeleteFunc(paths, func(path string) bool { return path == d.Etcd() })
	}
	for _, path := range paths {
		if err := move(path, outgoing.join(filepath.Base(path))); err != nil {
			return "", err
		}
	}
	if !userfile.MayExist(string(outgoing)) {
		return "", nil
	}
	if target, err := os.Readlink(outgoing.Etcd()); err == nil {
		kept := d.join(displacedName, filepath.Base(target))
		return kept + " and " + filepath.Join(kept, target), move(string(outgoing), kept)
	}
	kept := d.join(displacedName, timestamp())
	return kept, move(string(outgoing), kept)
}

func timestamp() string { return time.Now().UTC().Format("20060102T150405.000Z") }

// move renames durably, and does nothing if there is nothing to move.
func move(from, to string) error {
	if !userfile.MayExist(from) {
		return nil
	}
	if err := makeDir(filepath.Dir(to)); err != nil {
		return err
	}
	if err := rename(from, to); err != nil {
		return err
	}
	return errors.Join(atomicfile.SyncDir(filepath.Dir(to)), atomicfile.SyncDir(filepath.Dir(from)))
}

// makeDir durably creates a directory and its parents.
func makeDir(path string) error {
	if userfile.MayExist(path) {
		return nil
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}
