package logging

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"
	"sync"
)

const (
	// recentBytes is the size at which the recent log's file replaces the older one.
	recentBytes = 1 << 20
	// recentReadBytes leaves room for the stacks of a crash, which follow whatever the size.
	recentReadBytes = 16 << 20
	olderSuffix     = ".1"
)

// recentLog keeps the last lines in two files, so that `master diagnose` has them wherever
// the log goes, and also when the process hangs or has ended.
type recentLog struct {
	handler slog.Handler
	// buffer keeps a slow disk from delaying whoever logs.
	buffer *Buffer

	mu sync.Mutex
	// path is empty until the process owns a directory. Until then, lines gather in early.
	path        string
	early       []byte
	withCrashes bool
	file        *os.File
	size        int64
	closed      bool
}

func newRecentLog() *recentLog {
	r := &recentLog{}
	r.buffer = NewBuffer(r)
	r.buffer.limit, r.handler = recentBytes, &textHandler{out: r.buffer}
	return r
}

// KeepRecent copies a buffered log to path, from its first line until stop is called. It
// leaves out the upstream lines that a verbosity above 0 adds. withCrashes adds what the
// Go runtime prints when it ends the process.
func (l *Log) KeepRecent(path string, withCrashes bool) (stop func()) {
	r := l.recent
	r.mu.Lock()
	defer r.mu.Unlock()
	r.path, r.withCrashes = path, withCrashes
	_, _ = r.append(r.early) // the log itself has these lines
	r.early = nil
	return func() {
		r.buffer.Flush()
		// A write that hangs on the disk must not delay the exit.
		if r.mu.TryLock() {
			defer r.mu.Unlock()
			r.closed = true
			r.closeFile()
		}
	}
}

func (r *recentLog) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
	case r.path != "":
		return r.append(line)
	case len(r.early) < recentBytes:
		r.early = append(r.early, line...)
	}
	return len(line), nil
}

func (r *recentLog) append(text []byte) (int, error) {
	if r.file != nil && r.size >= recentBytes {
		r.closeFile()
		if err := os.Rename(r.path, r.path+olderSuffix); err != nil {
			return 0, err
		}
	}
	if r.file == nil {
		file, err := os.OpenFile(r.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, err
		}
		r.file = file
		r.size, _ = file.Seek(0, io.SeekEnd) // at worst the file grows to twice its size
		if r.withCrashes {
			_ = debug.SetCrashOutput(file, debug.CrashOptions{}) // standard error gets a crash in any case
		}
	}
	written, err := r.file.Write(text)
	r.size += int64(written)
	return written, err
}

func (r *recentLog) closeFile() {
	if r.file != nil {
		r.file.Close()
		r.file = nil
	}
}

// ReadRecent returns what KeepRecent has kept at path, oldest first.
func ReadRecent(path string) (text []byte, err error) {
	for _, name := range []string{path + olderSuffix, path} {
		file, err := os.Open(name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		part, err := io.ReadAll(io.LimitReader(file, recentReadBytes))
		if err := errors.Join(err, file.Close()); err != nil {
			return nil, err
		}
		text = append(text, part...)
	}
	return text, nil
}
