// Package memory tunes Go's garbage collector for a process that is idle most of
// the time, and often on a small machine.
package memory

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	sampleInterval = 2 * time.Second
	// busyRate is the number of bytes allocated per sample at which the process counts as
	// busy. An idle master allocates a tenth of that.
	busyRate = 16 << 20
	// After quietSamples samples below busyRate, the process counts as idle.
	quietSamples = 3

	// These are the GOGC values while busy and while idle. Collections are rare while idle,
	// so a low value costs little then.
	busyPercent, idlePercent = 70, 15
)

// Follow adjusts the collector to the load until ctx ends, unless GOGC is set. It
// also keeps the heap within a cgroup's limit, unless GOMEMLIMIT is set.
func Follow(ctx context.Context) error {
	_, _ = memlimit.Set() // with no cgroup to read, there is no limit to keep
	if os.Getenv("GOGC") != "" {
		return nil
	}
	defer debug.SetGCPercent(debug.SetGCPercent(busyPercent))
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for before, quiet := allocated(), 0; ; {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		now := allocated()
		if quiet++; now-before >= busyRate {
			quiet = 0
			debug.SetGCPercent(busyPercent)
		} else if quiet == quietSamples {
			debug.SetGCPercent(idlePercent)
			debug.FreeOSMemory()
		}
		before = now
	}
}

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
