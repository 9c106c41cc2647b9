package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"sync"
)

// plainAddress matches a path that fits a socket address on every system, and
// survives being put in a URL and in a comma-separated flag.
var plainAddress = regexp.MustCompile(`^[A-Za-z0-9/._-]{1,100}$`)

// openRunDirs keeps the descriptors that socket addresses refer to.
var openRunDirs sync.Map // path → *os.File

// SocketPath is where the named socket is.
func (d Dir) SocketPath(name string) string { return filepath.Join(d.Run(), name+".sock") }

// SocketAddress returns an address of the named socket that is valid in this
// process. It is SocketPath, unless that is too long or has unusual characters;
// then it leads through a descriptor of the directory, which must exist.
func (d Dir) SocketAddress(name string) (string, error) {
	if path := d.SocketPath(name); plainAddress.MatchString(path) {
		return path, nil
	}
	dir, known := openRunDirs.Load(d.Run())
	if !known {
		opened, err := os.Open(d.Run())
		if err != nil {
			return "", err
		}
		if dir, known = openRunDirs.LoadOrStore(d.Run(), opened); known {
			opened.Close()
		}
	}
	address := fmt.Sprintf("/proc/self/fd/%d", dir.(*os.File).Fd())
	if _, err := os.Stat(address); err != nil {
		return "", fmt.Errorf("%s cannot hold a socket on a system without /proc; use a shorter data directory of letters and digits", d)
	}
	return filepath.Join(address, name+".sock"), nil
}
