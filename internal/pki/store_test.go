package pki

import (
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestOnlyTheFilesOwnFaultAsksForABackup(t *testing.T) {
	for cause, want := range map[syscall.Errno]string{
		syscall.EMFILE: "out of file descriptors", syscall.ENFILE: "out of file descriptors", syscall.ENOMEM: "out of memory",
		syscall.EACCES: "chown", syscall.ENOENT: "backup", syscall.EIO: "backup",
	} {
		got := unusable("ca.crt", &fs.PathError{Op: "open", Path: "ca.crt", Err: cause}).Error()
		if !strings.Contains(got, want) || want != "backup" && strings.Contains(got, "backup") {
			t.Errorf("%v is reported as %q", cause, got)
		}
	}
}
