package datadir

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// pidBytes is the length of the lock file's first line, which holds a process ID.
const pidBytes = 16

// Start describes the last `master start` in a directory. It follows the process ID in the
// lock file, so a refused start changes no other file, and no snapshot takes it to another host.
type Start struct {
	// Args are the program's arguments, with "start" among them.
	Args       []string  `json:"args"`
	WorkingDir string    `json:"workingDir"`
	Time       time.Time `json:"time"`
	// Error is why the process ended, if it ended with an error.
	Error string `json:"error,omitempty"`
}

// RecordStart replaces the record of the last start. The caller must hold the directory's lock.
func (d Dir) RecordStart(start Start) error {
	data, err := json.Marshal(start)
	if err != nil {
		return err
	}
	// The file is written in place, because the lock belongs to its inode.
	file, err := os.OpenFile(d.LockFile(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	written, err := file.WriteAt(append(data, '\n'), pidBytes)
	return errors.Join(err, file.Truncate(int64(pidBytes+written)), file.Close())
}

// LastStart returns nil if no start is recorded, as in a directory that only earlier releases have run.
func (d Dir) LastStart() (*Start, error) {
	data, err := os.ReadFile(d.LockFile())
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var start Start
	if len(data) <= pidBytes || json.Unmarshal(data[pidBytes:], &start) != nil {
		return nil, nil
	}
	return &start, nil
}

// LockFile is the file that a process locks to claim the directory.
func (d Dir) LockFile() string { return d.join("lock") }

// RecentLog holds the last lines of the log.
func (d Dir) RecentLog() string { return filepath.Join(d.Run(), "recent.log") }
