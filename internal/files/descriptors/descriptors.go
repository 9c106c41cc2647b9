// Package descriptors keeps clients' connections from using up the process's file
// descriptors. etcd ends the process if it cannot open its next log or snapshot file.
package descriptors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"syscall"
	"time"
)

// Remedy says how to get more descriptors.
const Remedy = "raise the limit on open files, with LimitNOFILE in the unit or with `prlimit --pid PID --nofile=N`"

const (
	watchInterval = time.Second
	// reportFor is how long a refused connection stays in the status.
	reportFor = 10 * time.Second
)

// Exhausted reports whether err is due to a shortage of descriptors, and so says nothing
// about the file that could not be opened.
func Exhausted(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// process is the budget that all listeners share, because the limit is the process's.
var process = newBudget(currentLimit, countOpen)

// Watch closes connections that no longer fit, as after the limit has been lowered, until
// ctx ends. It reports a shortage, and nil once the shortage is over.
func Watch(ctx context.Context, report func(error)) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		report(process.review())
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// currentLimit asks the kernel each time, because prlimit can change the answer.
func currentLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// countOpen returns how many descriptors the process has open.
func countOpen() (int, error) {
	// Since Linux 6.2 this size is the count, and reading it needs no descriptor.
	if info, err := os.Stat("/proc/self/fd"); err == nil && info.Size() > 0 {
		return int(info.Size()), nil
	}
	entries, err := os.ReadDir("/dev/fd")
	if err != nil {
		return 0, fmt.Errorf("counting open files: %w", err)
	}
	return len(entries), nil
}
