package idle

const (
	// busyRate is the number of bytes allocated per sample at which the process counts as
	// busy. An idle master allocates a tenth of that.
	busyRate = 16 << 20
	// After quietSamples samples below busyRate, the process counts as idle.
	quietSamples = 3
	// Work that has kept the process from being idle for lastingSamples is no longer brief.
	lastingSamples = 15
	// The process is in a surge once it has allocated surgeBytes beyond surgeRate per sample.
	// A start and a rollout of a hundred pods stay below that together.
	surgeRate, surgeBytes = 32 << 20, 640 << 20
)

// load tells from the process's allocations how hard it works.
type load struct {
	// quiet counts the latest samples that were below busyRate.
	quiet int
	// busy counts the samples since the process was last idle.
	busy int
	// excess is what has lately been allocated beyond surgeRate.
	excess int64
}

// after returns the load after a sample in which that many bytes were allocated.
func (l load) after(allocated int64) load {
	// The excess may pass surgeBytes a little, so that a short pause does not end a surge.
	l.excess = min(max(l.excess+allocated-surgeRate, 0), surgeBytes+quietSamples*surgeRate)
	l.quiet++
	if allocated >= busyRate {
		l.quiet = 0
	}
	l.busy++
	if l.isIdle() {
		l.busy = 0
	}
	return l
}

func (l load) isIdle() bool    { return l.quiet >= quietSamples }
func (l load) isLasting() bool { return l.busy >= lastingSamples }
func (l load) isSurge() bool   { return l.excess >= surgeBytes }
