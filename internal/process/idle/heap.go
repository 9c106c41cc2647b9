package idle

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// idlePercent is GOGC while idle. An idle master allocates so little that it still collects
	// only two or three times a minute.
	idlePercent = 20
	// briefPercent is GOGC for a start and for other brief work. With more room, the objects that
	// outlive the work are scattered over more pages, which Go can then never return.
	briefPercent = 40
	// lastingPercent is Go's own default.
	lastingPercent = 100
	// surgeRoom is the least room that the heap gets in a surge, when collecting a small heap
	// would take much of the CPU.
	surgeRoom = 320 << 20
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
	return &heap{tuned: true, original: debug.SetGCPercent(briefPercent), percent: briefPercent}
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
		return max(lastingPercent, int(100*surgeRoom/max(liveBytes, 1)))
	case l.isLasting():
		return lastingPercent
	}
	return briefPercent
}

func (h *heap) restore() {
	if h.tuned {
		debug.SetGCPercent(h.original)
	}
}
