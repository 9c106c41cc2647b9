package namespacesecurity

import (
	"slices"
	"sync"
	"time"
)

// ledger knows which blocks are in use, or were too recently.
type ledger struct {
	reuseAfter time.Duration

	mu sync.Mutex
	// claims counts, for each block, the reasons not to hand it out. Ranges that
	// others wrote may overlap.
	claims []int32
	owners map[string][]span
	// resting holds the claims that are waiting out reuseAfter, oldest first.
	resting []rest
	// lowest is at or below the lowest free block, so that a search skips the rest.
	lowest int64
}

type rest struct {
	span
	until time.Time
}

func newLedger(blocks int64, reuseAfter time.Duration) *ledger {
	return &ledger{reuseAfter: reuseAfter, claims: make([]int32, blocks), owners: map[string][]span{}}
}

// set replaces an owner's blocks. Those that it had stay unused for a while.
func (l *ledger) set(owner string, spans ...span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setLocked(owner, spans)
}

func (l *ledger) setLocked(owner string, spans []span) {
	if slices.Equal(l.owners[owner], spans) {
		return
	}
	l.wake()
	for _, old := range l.owners[owner] {
		l.resting = append(l.resting, rest{old, time.Now().Add(l.reuseAfter)})
	}
	if l.owners[owner] = spans; len(spans) == 0 {
		delete(l.owners, owner)
	}
	for _, claimed := range spans {
		l.count(claimed, 1)
	}
}

// take returns the owner's block, after giving it the lowest free one if it has none.
func (l *ledger) take(owner string) (block int64, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if spans := l.owners[owner]; len(spans) > 0 {
		return spans[0].from, true
	}
	l.wake()
	for ; l.lowest < int64(len(l.claims)); l.lowest++ {
		if block := l.lowest; l.claims[block] == 0 {
			l.setLocked(owner, []span{{block, block + 1}})
			return block, true
		}
	}
	return 0, false
}

// wake drops the claims that have rested long enough.
func (l *ledger) wake() {
	for ; len(l.resting) > 0 && !time.Now().Before(l.resting[0].until); l.resting = l.resting[1:] {
		if rested := l.resting[0].span; rested.from < rested.to {
			l.count(rested, -1)
			l.lowest = min(l.lowest, rested.from)
		}
	}
}

func (l *ledger) count(blocks span, change int32) {
	for block := blocks.from; block < blocks.to; block++ {
		l.claims[block] += change
	}
}
