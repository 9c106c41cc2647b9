// Package idle makes the process cheaper while the cluster is at rest, which a small
// cluster is nearly all the time. It tunes Go's collector and the kernel's timers.
package idle

import (
	"context"
	"runtime/metrics"
	"time"
)

const sampleInterval = 2 * time.Second

// Tuner follows the process's load.
type Tuner struct {
	work chan struct{}
}

// NewTuner returns a tuner that does nothing until Run is called.
func NewTuner() *Tuner { return &Tuner{work: make(chan struct{}, 1)} }

// NoteWork makes timers precise at once, and has the tuner look for a surge. It does not block.
func (t *Tuner) NoteWork() {
	select {
	case t.work <- struct{}{}:
	default:
	}
}

// Run tunes the process until ctx ends, and then restores its settings.
func (t *Tuner) Run(ctx context.Context) error {
	heap, timers := newHeap(), newTimers()
	defer heap.restore()
	defer timers.setIdle(false)
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	var recent load
	before, sinceWork, work := readMetric(allocatedBytes), 0, t.work
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-work:
			sinceWork = 0
			timers.setIdle(false)
			// A surge would collect ten times before the next sample. Once it is noticed, further
			// work changes nothing, and need not wake this goroutine.
			if recent.isSurge() {
				work = nil
			} else if soFar := recent.after(readMetric(allocatedBytes) - before); soFar.isSurge() {
				heap.follow(soFar)
				work = nil
			}
			continue
		case <-ticker.C:
		}
		now := readMetric(allocatedBytes)
		recent = recent.after(now - before)
		before, sinceWork, work = now, sinceWork+1, t.work
		heap.follow(recent)
		timers.setIdle(recent.isIdle() && sinceWork >= quietSamples)
	}
}

const allocatedBytes = "/gc/heap/allocs:bytes"

func readMetric(name string) int64 {
	sample := []metrics.Sample{{Name: name}}
	metrics.Read(sample)
	return int64(sample[0].Value.Uint64())
}
