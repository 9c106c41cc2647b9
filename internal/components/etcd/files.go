package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/master/master/internal/storage/datadir"
)

// dataFiles checks that the files to which a running etcd writes are still in the data
// directory. etcd itself notices nothing, because its descriptors stay valid.
type dataFiles struct {
	dir datadir.Dir
	// pause waits for a defragmentation, which replaces the database, and holds off the next.
	pause func() (resume func())

	mu sync.Mutex
	// These describe the files as last seen intact. segment is the newest file of the WAL.
	database, walDir, segment fs.FileInfo
}

func newDataFiles(dir datadir.Dir, pause func() (resume func())) (*dataFiles, error) {
	f := &dataFiles{dir: dir, pause: pause}
	var badDatabase, badWAL, badSegment error
	f.database, badDatabase = os.Stat(etcddir.ToBackendFileName(dir.Etcd()))
	f.walDir, badWAL = os.Stat(f.walPath())
	f.segment, badSegment = f.newestSegment()
	return f, errors.Join(badDatabase, badWAL, badSegment)
}

func (f *dataFiles) walPath() string { return etcddir.ToWALDir(f.dir.Etcd()) }

// check names a file that is lost. It costs two calls of stat while all is well.
func (f *dataFiles) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.checkDatabase(); err != nil {
		return err
	}
	return f.checkSegment()
}

// follow is check, and moves on to a segment that etcd has begun since the last call.
func (f *dataFiles) follow() error {
	if err := f.check(); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advance()
	return nil
}

func (f *dataFiles) checkDatabase() error {
	path := etcddir.ToBackendFileName(f.dir.Etcd())
	lost := compare(path, f.database)
	if lost == nil {
		return nil
	}
	// etcd replaces its database when it defragments or receives a leader's snapshot, and
	// then locks the new one.
	defer f.pause()()
	file, err := os.Open(path)
	if isGone(err) {
		return lost
	} else if err != nil {
		return nil // a shortage of descriptors proves nothing, and the next check tries again
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.Size() == 0 || syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil {
		return lost
	}
	f.database = info
	return nil
}

func (f *dataFiles) checkSegment() error {
	path := filepath.Join(f.walPath(), f.segment.Name())
	if lost := compare(path, f.segment); lost != nil && !f.advance() {
		return lost
	}
	return nil
}

// advance reports whether etcd has moved on to a later segment in the same directory.
func (f *dataFiles) advance() bool {
	if dir, err := os.Stat(f.walPath()); err != nil || !os.SameFile(dir, f.walDir) {
		return false
	}
	newest, err := f.newestSegment()
	if err != nil || newest.Name() <= f.segment.Name() {
		return false
	}
	f.segment = newest
	return true
}

func (f *dataFiles) newestSegment() (fs.FileInfo, error) {
	names, err := segments(f.walPath())
	if err != nil {
		return nil, err
	}
	return os.Stat(slices.Max(names))
}

// segments returns the paths of a WAL's files, of which there must be one or more.
func segments(walDir string) (paths []string, err error) {
	entries, err := os.ReadDir(walDir)
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".wal") {
			paths = append(paths, filepath.Join(walDir, entry.Name()))
		}
	}
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s has no log files", walDir)
	}
	return paths, err
}

// compare fails if path is no longer the known file. etcd never shortens a file in place.
func compare(path string, known fs.FileInfo) error {
	switch current, err := os.Stat(path); {
	case isGone(err):
		return fmt.Errorf("%s has been deleted or moved", path)
	case err != nil:
		return nil // etcd reports a failing disk
	case !os.SameFile(current, known):
		return fmt.Errorf("%s has been replaced", path)
	case current.Size() < known.Size():
		return fmt.Errorf("%s has been truncated", path)
	default:
		return nil
	}
}

func isGone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) }
