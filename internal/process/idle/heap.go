package idle

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// idlePercent is GOGC while idle. An idle master allocates so little that it still collects
	// only about twice a minute.
	idlePercent = 25
	// busyPercent is GOGC for a start and for ordinary work. With more room, the objects that
	// outlive the work are scattered over more pages, which Go can then never return.
	busyPercent = 50
	// In a surge the heap gets Go's usual room, and at least surgeRoom. A collection of a small
	// heap costs more than the memory that it saves.
	surgePercent = 100
	surgeRoom    = 320 << 20
)

// heap adjusts the collector to the load, unless GOGC is set.
type heap struct {
	tuned             bool
	original, percent int
}

// newHeap also keeps the heap within a cgroup's limit, unless GOMEMLIMIT is set.
func newHeap() *heap {
	_, _ = memlimit.Set() // with no cgroup to read, there is no limit to keep
	if os.Getenv("GOGC") != "" {
		return &heap{}
	}
	return &heap{tuned: true, original: debug.SetGCPercent(busyPercent), percent: busyPercent}
}

func (h *heap) follow(l load) {
	// Go takes the percentage of the live heap and the stacks together.
	percent := gcPercent(l, readMetric("/gc/heap/live:bytes")+readMetric("/gc/scan/stack:bytes"))
	if !h.tuned || h.percent == percent {
		return
	}
	h.percent = percent
	debug.SetGCPercent(percent)
	if l.isIdle() {
		debug.FreeOSMemory()
	}
}

func gcPercent(l load, liveBytes int64) int {
	switch {
	case l.isIdle():
		return idlePercent
	case l.isSurge():
		return max(surgePercent, int(100*surgeRoom/max(liveBytes, 1)))
	}
	return busyPercent
}

func (h *heap) restore() {
	if h.tuned {
		debug.SetGCPercent(h.original)
	}
}
