package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
)

// If etcd/ is a mount point or a link, it stays in place during a replacement, and its
// entries are exchanged instead. Nothing is copied between disks:
//
//	etcd/replacement.partial/etcd/   the new data; the staging directory's etcd links to it
//	etcd/displaced/TIME/             the old data; displaced/TIME/etcd links to it
//
// The links are relative, so they work wherever the data directory is mounted.

// etcdEntries are the entries of etcd/ that belong to a cluster. The disk may hold others,
// such as lost+found, which are left alone.
var etcdEntries = []string{memberName, bootstrapMarkerName}

const (
	memberName          = "member"
	bootstrapMarkerName = "bootstrapping"
)

// BootstrapMarker is a file that exists from the creation of a datastore until etcd is first ready.
func (d Dir) BootstrapMarker() string { return filepath.Join(d.Etcd(), bootstrapMarkerName) }

// CheckEtcdLink fails if etcd/ is a link that leads nowhere.
func (d Dir) CheckEtcdLink() error {
	target, notLink := os.Readlink(d.Etcd())
	if _, err := os.Stat(d.Etcd()); notLink == nil && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is a link to %s, which does not exist; mount that disk, or create that directory", d.Etcd(), target)
	}
	return nil
}

// EtcdScratch returns a directory for temporary copies of the database. It is for the
// directory that Replace passes to fill, and is on the disk that will hold the datastore.
func (d Dir) EtcdScratch() string {
	if resolved, err := filepath.EvalSymlinks(d.Etcd()); err == nil {
		return filepath.Dir(resolved)
	}
	return string(d)
}

// isAnchored reports whether path is a link, a mount point or a subvolume. Renaming it
// would fail, or would leave whatever takes its place on the wrong disk.
func isAnchored(path string) bool {
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	mounted, _ := mountinfo.Mounted(path) // the comparison below finds all but bind mounts
	return mounted || info.Mode()&fs.ModeSymlink != 0 || isOnOtherDisk(path)
}

// isOnOtherDisk reports whether path leads to another file system than its directory's.
func isOnOtherDisk(path string) bool { return OnDifferentDisks(path, filepath.Dir(path)) }

func (d Dir) etcdStaging() string { return filepath.Join(d.Etcd(), stagingName) }

// stageOnEtcdDisk makes the etcd/ of staging a link to an empty directory on d's etcd disk.
func (d Dir) stageOnEtcdDisk(staging Dir) error {
	staged := Dir(d.etcdStaging()).Etcd()
	if err := os.MkdirAll(staged, 0o700); err != nil {
		return err
	}
	return link(staged, staging.Etcd())
}

// hasStagedOnEtcdDisk reports whether incoming still has data to be moved into place on
// d's etcd disk, and fails if that data cannot be reached.
func (d Dir) hasStagedOnEtcdDisk(incoming Dir) (bool, error) {
	if _, notLink := os.Readlink(incoming.Etcd()); notLink != nil {
		return false, nil
	}
	if _, err := os.Stat(incoming.Etcd()); err != nil {
		return false, fmt.Errorf("the new cluster's data in %s cannot be reached (%w); mount the disk of %s again", d.etcdStaging(), err, d.Etcd())
	}
	return true, nil
}

// displaceOnEtcdDisk moves the old data aside on its own disk, and links outgoing to it.
func (d Dir) displaceOnEtcdDisk(outgoing Dir) error {
	// The link is made first, so that a repeated call continues in the same directory.
	if !userfile.MayExist(outgoing.Etcd()) {
		if !d.HasEtcdData() && !userfile.MayExist(d.BootstrapMarker()) {
			return nil
		}
		if err := link(filepath.Join(d.Etcd(), displacedName, timestamp()), outgoing.Etcd()); err != nil {
			return err
		}
	}
	target, err := os.Readlink(outgoing.Etcd())
	if err != nil {
		return err
	}
	return moveEtcdEntries(d.Etcd(), filepath.Join(string(outgoing), target))
}

// installOnEtcdDisk moves the new data into place, and then removes the link to it.
func (d Dir) installOnEtcdDisk(incoming Dir) error {
	if err := moveEtcdEntries(Dir(d.etcdStaging()).Etcd(), d.Etcd()); err != nil {
		return err
	}
	if err := os.Remove(incoming.Etcd()); err != nil {
		return err
	}
	return atomicfile.SyncDir(string(incoming))
}

func moveEtcdEntries(from, to string) error {
	for _, name := range etcdEntries {
		if err := move(filepath.Join(from, name), filepath.Join(to, name)); err != nil {
			return err
		}
	}
	return nil
}

// link durably creates a relative link at path.
func link(target, path string) error {
	relative, err := filepath.Rel(filepath.Dir(path), target)
	if err != nil {
		return err
	}
	if err := makeDir(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Symlink(relative, path); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}
