package datadir

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Holder returns the ID of the process that has claimed the directory, or zero if this
// process can see none. It does not try the lock, which could make a start fail.
func (d Dir) Holder() int {
	data, _ := os.ReadFile(d.LockFile()) // without the file there is no number
	pid, err := strconv.Atoi(strings.TrimSpace(string(data[:min(len(data), pidBytes)])))
	if err != nil {
		return 0
	}
	lock, _ := os.Stat(d.LockFile())
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid)) // the pattern is well formed
	for _, descriptor := range open {
		if info, _ := os.Stat(descriptor); os.SameFile(info, lock) {
			return pid
		}
	}
	return 0
}
