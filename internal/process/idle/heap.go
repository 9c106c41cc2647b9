package idle

import (
	"os"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// These are the GOGC values while busy and while idle. An idle master allocates so little that
// even the low value adds about one collection a minute.
const busyPercent, idlePercent = 100, 25

// heap adjusts the collector to the load, unless GOGC is set.
type heap struct {
	tuned, idle bool
	original    int
}

// newHeap also keeps the heap within a cgroup's limit, unless GOMEMLIMIT is set.
func newHeap() *heap {
	_, _ = memlimit.Set() // with no cgroup to read, there is no limit to keep
	if os.Getenv("GOGC") != "" {
		return &heap{}
	}
	return &heap{tuned: true, original: debug.SetGCPercent(busyPercent)}
}

func (h *heap) setIdle(idle bool) {
	if !h.tuned || h.idle == idle {
		return
	}
	if h.idle = idle; idle {
		debug.SetGCPercent(idlePercent)
		debug.FreeOSMemory()
	} else {
		debug.SetGCPercent(busyPercent)
	}
}

func (h *heap) restore() {
	if h.tuned {
		debug.SetGCPercent(h.original)
	}
}
