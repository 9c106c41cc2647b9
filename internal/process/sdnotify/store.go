package sdnotify

import (
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// firstPassed is the first descriptor that systemd passes to a service.
const firstPassed = 3

// taken holds the descriptors that StoredFile has returned, because each may have one owner.
var taken sync.Map

// StoreFile asks systemd to keep a duplicate of a file until the service is stopped, and to
// pass it to the service after a restart. The unit needs FileDescriptorStoreMax.
func (n Notifier) StoreFile(name string, file *os.File) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { n.send("FDSTORE=1\nFDNAME="+name, int(fd)) }) // it fails only for a closed file
	}
}

// RemoveFile asks systemd to close its duplicate of a stored file.
func (n Notifier) RemoveFile(name string) { n.send("FDSTOREREMOVE=1\nFDNAME=" + name) }

// StoredFile returns the file from systemd whose name begins with prefix, or nil. go-systemd's
// activation package would also take the files that are meant for an embedding program.
func StoredFile(prefix string) *os.File {
	if os.Getenv("LISTEN_PID") != strconv.Itoa(os.Getpid()) {
		return nil
	}
	for i, name := range strings.Split(os.Getenv("LISTEN_FDNAMES"), ":") {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if _, again := taken.LoadOrStore(i, true); !again {
			syscall.CloseOnExec(firstPassed + i)
			return os.NewFile(uintptr(firstPassed+i), name)
		}
	}
	return nil
}
