package namespacesecurity

import (
	"slices"
	"sync"
	"time"
)

// ledger tracks the blocks that are in use or were released less than reuseAfter ago.
type ledger struct {
	reuseAfter time.Duration

	mu sync.Mutex
	// claims counts the owners and cooldowns of each block. A block can have several,
	// because ranges that others wrote may overlap.
	claims []int32
	owners map[string][]span
	// cooldowns holds the claims that are waiting out reuseAfter, oldest first.
	cooldowns []cooldown
	// lowest is at or below the lowest free block, so that a search skips the rest.
	lowest int64
}

type cooldown struct {
	span
	until time.Time
}

func newLedger(blocks int64, reuseAfter time.Duration) *ledger {
	return &ledger{reuseAfter: reuseAfter, claims: make([]int32, blocks), owners: map[string][]span{}}
}

// set replaces an owner's blocks. Its previous blocks stay unused for reuseAfter.
func (l *ledger) set(owner string, spans ...span) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.setLocked(owner, spans)
}

func (l *ledger) setLocked(owner string, spans []span) {
	if slices.Equal(l.owners[owner], spans) {
		return
	}
	l.expireCooldowns()
	for _, old := range l.owners[owner] {
		l.cooldowns = append(l.cooldowns, cooldown{old, time.Now().Add(l.reuseAfter)})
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
	l.expireCooldowns()
	for ; l.lowest < int64(len(l.claims)); l.lowest++ {
		if block := l.lowest; l.claims[block] == 0 {
			l.setLocked(owner, []span{{block, block + 1}})
			return block, true
		}
	}
	return 0, false
}

// expireCooldowns drops the claims that were released at least reuseAfter ago.
func (l *ledger) expireCooldowns() {
	for ; len(l.cooldowns) > 0 && !time.Now().Before(l.cooldowns[0].until); l.cooldowns = l.cooldowns[1:] {
		if expired := l.cooldowns[0].span; expired.from < expired.to {
			l.count(expired, -1)
			l.lowest = min(l.lowest, expired.from)
		}
	}
}

func (l *ledger) count(blocks span, change int32) {
	for block := blocks.from; block < blocks.to; block++ {
		l.claims[block] += change
	}
}
