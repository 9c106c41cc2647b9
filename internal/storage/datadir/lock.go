package datadir

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
)

// ErrInUse matches the error of Lock while another process has the directory.
var ErrInUse = errors.New("in use by another master")

// Lock is a process's exclusive claim to a data directory. The kernel drops it
// when the process ends, however it ends.
type Lock struct {
	dir  Dir
	file *os.File
}

// Lock creates the directory if need be, and claims it.
func (d Dir) Lock() (*Lock, error) {
	file, err := d.openLockFile()
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory %s: %w; choose one that you can write with --data-dir", d, err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		defer file.Close()
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return nil, fmt.Errorf("cannot lock the data directory %s: %w; use a local file system", d, err)
		}
		pid, _ := io.ReadAll(io.LimitReader(file, pidBytes))
		return nil, fmt.Errorf("the data directory %s is %w (process %s); stop it, or choose another with --data-dir",
			d, ErrInUse, strings.TrimSpace(string(pid)))
	}
	// The PID only improves the message above, so a full disk is no reason to stop.
	_, _ = file.WriteAt(fmt.Appendf(nil, "%-*d\n", pidBytes-1, os.Getpid()), 0)
	return &Lock{dir: d, file: file}, nil
}

// LockAsOwner is like Lock, but fails unless the caller owns the directory. It is for
// commands that write files which master must read later.
func (d Dir) LockAsOwner() (*Lock, error) {
	if info, err := os.Stat(string(d)); err == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
			return nil, fmt.Errorf("%s belongs to user %d, who could not read what this command writes; run it as that user", d, owner)
		}
	}
	return d.Lock()
}

func (d Dir) openLockFile() (*os.File, error) {
	if err := os.MkdirAll(d.Run(), 0o700); err != nil {
		return nil, err
	}
	// The mode of this directory is all that guards the sockets in it.
	if err := os.Chmod(d.Run(), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(d.LockFile(), os.O_RDWR|os.O_CREATE, 0o600)
}

// Release gives the directory up.
func (l *Lock) Release() { l.file.Close() }

// identity names this lock among all locks on all hosts, or is empty when the
// system does not say which boot this is.
func (l *Lock) identity() string {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return ""
	}
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(l.file.Fd()), &stat); err != nil {
		return ""
	}
	return fmt.Sprintf("boot %s device %d inode %d", strings.TrimSpace(string(boot)), stat.Dev, stat.Ino)
}
