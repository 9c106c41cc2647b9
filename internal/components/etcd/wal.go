package etcd

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"

	"github.com/master/master/internal/files/descriptors"
)

// checkWAL fails if etcd could not start from the WAL in dir. etcd would find out only
// after locking the database, and then panic with the lock held.
func checkWAL(dir string) error {
	switch err := readWAL(dir); {
	case err == nil || errors.Is(err, fs.ErrPermission):
		return err
	case descriptors.Exhausted(err):
		return fmt.Errorf("%w; %s", err, descriptors.Remedy)
	default:
		return fmt.Errorf("etcd's write-ahead log in %s is damaged (%w); put it back, or stop master, "+
			"run `master snapshot save FILE` to keep what the database holds, and then `master snapshot restore FILE`", dir, err)
	}
}

func readWAL(dir string) error {
	paths, err := segments(dir)
	if err != nil {
		return err
	}
	for _, path := range paths {
		if err := checkSegmentHead(path); err != nil {
			return err
		}
	}
	starts, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err == nil && len(starts) == 0 {
		return errors.New("it has no record to start from")
	}
	return err
}

// checkSegmentHead fails for a file with no records. etcd names a segment only after
// writing its first records, and would take an emptied one for the end of the log.
func checkSegmentHead(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var length [8]byte
	if _, err := file.ReadAt(length[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if length == [8]byte{} {
		return fmt.Errorf("%s is empty", path)
	}
	return nil
}
