package rebalancer

import (
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// After a move that did not help, the owner's pods stay for a time that doubles.
	initialBackoff = 10 * time.Minute
	maxBackoff     = 24 * time.Hour
	// So they do after an eviction that got no clear answer and had no effect.
	initialErrorBackoff = 30 * time.Second
	maxErrorBackoff     = time.Hour
)

type backoff struct {
	length time.Duration
	until  time.Time
}

// backoffs are by owner.
type backoffs map[types.UID]backoff

// extend begins an owner's next backoff, and returns its length.
func (b backoffs) extend(owner types.UID, initial, longest time.Duration) time.Duration {
	length := min(max(2*b[owner].length, initial), longest)
	maps.DeleteFunc(b, func(_ types.UID, old backoff) bool { return time.Since(old.until) > longest })
	b[owner] = backoff{length, time.Now().Add(length)}
	return length
}
