package userfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"
	"syscall"
	"time"
)

// maxInputBytes bounds a file that master hands to upstream, such as a token file.
const maxInputBytes = 16 << 20

// readTimeout bounds the wait for a file. Tests shorten it.
var readTimeout = 10 * time.Second

// ReadInput returns a file that a component reads again for each attempt. It
// refuses a pipe, a device, a file that is too large, and one that does not answer.
func ReadInput(path string) ([]byte, error) {
	return WithinTimeout(path, func() ([]byte, error) {
		info, err := os.Stat(path)
		if null, _ := os.Stat(os.DevNull); err == nil && !info.Mode().IsRegular() && !os.SameFile(info, null) {
			return nil, fmt.Errorf("%s is %s; name a regular file", path, kindOf(info.Mode()))
		}
		return read(path, maxInputBytes)
	})
}

// CheckInputs reports what ReadInput would refuse, and passes over empty paths.
// Call it before upstream reads the files, which it does with no limit or timeout.
func CheckInputs(paths ...string) error {
	var errs []error
	for _, path := range paths {
		if path != "" {
			_, err := ReadInput(path)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

func kindOf(mode fs.FileMode) string {
	switch {
	case mode.IsDir():
		return "a directory"
	case mode&fs.ModeNamedPipe != 0:
		return "a pipe"
	default:
		return "a device or a socket"
	}
}

// readOnce also accepts a pipe, such as a shell's <(command). It waits for as long as the
// pipe has a writer, which may be asking for a password, so a running process must not call
// it before CheckInputs has passed.
func readOnce(path string, limit int) ([]byte, error) {
	info, err := WithinTimeout(path, func() (fs.FileInfo, error) { return os.Stat(path) })
	if err == nil && !info.Mode().IsRegular() {
		return read(path, limit)
	}
	return WithinTimeout(path, func() ([]byte, error) { return read(path, limit) })
}

func read(path string, limit int) ([]byte, error) {
	// Without O_NONBLOCK, opening a pipe would wait for a writer for ever.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	for deadline := time.Now().Add(readTimeout); ; time.Sleep(20 * time.Millisecond) {
		data, err := io.ReadAll(io.LimitReader(file, int64(limit)+1))
		switch {
		case len(data) > limit:
			return nil, fmt.Errorf("%s is larger than the limit of %d MiB; is it the right file?", path, limit>>20)
		case err != nil || len(data) > 0 || info.Mode()&fs.ModeNamedPipe == 0:
			return data, err
		case time.Now().After(deadline):
			// A pipe without a writer reads as empty, and must not pass for an empty file.
			return nil, fmt.Errorf("%s is a pipe to which nothing was written; name a regular file", path)
		}
	}
}

// hung holds, by path, the accesses that have timed out and not returned yet.
var hung = struct {
	sync.Mutex
	byPath map[string]hang
}{byPath: map[string]hang{}}

// hang says when a path is tried again. The pause doubles, because each try that
// hangs keeps a thread.
type hang struct {
	retryAt time.Time
	pause   time.Duration
}

// WithinTimeout runs an access to path, and gives up on one that hangs, as on a
// dead network mount. The kernel cannot interrupt such an access, so its goroutine
// is left to end by itself. Meanwhile further accesses to the path fail quickly.
func WithinTimeout[T any](path string, access func() (T, error)) (T, error) {
	var none T
	timedOut := fmt.Errorf("%s does not answer within %s; check the disk or the mount that holds it", path, readTimeout)
	hung.Lock()
	earlier := hung.byPath[path]
	hung.Unlock()
	if time.Now().Before(earlier.retryAt) {
		return none, timedOut
	}

	var result T
	var err error
	done := make(chan struct{})
	go func() {
		result, err = access()
		hung.Lock()
		defer hung.Unlock()
		delete(hung.byPath, path)
		close(done)
	}()
	select {
	case <-done:
	case <-time.After(readTimeout):
	}
	hung.Lock()
	defer hung.Unlock()
	select {
	case <-done:
		return result, err
	default:
		pause := max(2*earlier.pause, 3*readTimeout)
		hung.byPath[path] = hang{time.Now().Add(pause), pause}
		return none, timedOut
	}
}
