package logging

import (
	"sync"
	"time"
)

const (
	// A repeated line is shown again after firstSummary, then at doubling
	// intervals up to longestSummary.
	firstSummary   = 30 * time.Second
	longestSummary = 30 * time.Minute
	maxTracked     = 4096
)

// repeats decides which occurrences of a line are shown.
type repeats struct {
	mu    sync.Mutex
	lines map[string]*repeated
}

type repeated struct {
	shownAt    time.Time
	seenAt     time.Time
	interval   time.Duration
	suppressed int
}

// admit reports whether to show this occurrence and, if so, how many were left
// out since the last one shown.
func (r *repeats) admit(identity string, now time.Time) (suppressed int, show bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	line := r.lines[identity]
	if line == nil {
		if r.lines == nil || len(r.lines) >= maxTracked {
			r.lines = map[string]*repeated{}
		}
		r.lines[identity] = &repeated{shownAt: now, seenAt: now, interval: firstSummary}
		return 0, true
	}
	// A line that has not occurred for a while is shown immediately, and its interval is reset.
	calm := now.Sub(line.seenAt) > 2*firstSummary
	line.seenAt = now
	if !calm && now.Sub(line.shownAt) < line.interval {
		line.suppressed++
		return 0, false
	}
	suppressed = line.suppressed
	line.shownAt, line.suppressed, line.interval = now, 0, min(2*line.interval, longestSummary)
	if calm {
		line.interval = firstSummary
	}
	return suppressed, true
}
