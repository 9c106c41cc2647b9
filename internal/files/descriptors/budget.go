package descriptors

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"
)

const (
	// startingNeed is more than the components open while they start. It is kept for them
	// even while they are down, unless that is over half of the limit.
	startingNeed = 512
	// minHeadroom is the least number of descriptors that stays free.
	minHeadroom = 64
	// guaranteed is how many connections a port may always have, so that the clients of one
	// port cannot shut out the probes of another.
	guaranteed = 8
)

// budget shares out the descriptors that the process does not need for itself.
type budget struct {
	limit func() int
	count func() (int, error)

	mu       sync.Mutex
	accepted map[*connection]struct{}
	serial   uint64
	// own is how many other descriptors were open at the last review.
	own         int
	refused     int
	lastRefused time.Time
}

func newBudget(limit func() int, count func() (int, error)) *budget {
	return &budget{limit: limit, count: count, accepted: map[*connection]struct{}{}}
}

func headroom(limit int) int { return max(minHeadroom, limit/16) }

// room is how many accepted connections fit within limit. The caller must hold mu.
func (b *budget) room(limit int) int {
	return max(0, limit-headroom(limit)-max(b.own, min(startingNeed, limit/2)))
}

// admit returns the connection to serve, or nil if there is no room for it.
func (b *budget) admit(port *listener, conn net.Conn) net.Conn {
	if admitted := b.add(port, conn); admitted != nil {
		return admitted
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if isLocal(conn) && b.dialled(b.limit())[pathOf(conn)] {
		return conn
	}
	b.refused, b.lastRefused = b.refused+1, time.Now()
	return nil
}

func (b *budget) add(port *listener, conn net.Conn) *connection {
	b.mu.Lock()
	defer b.mu.Unlock()
	if port.open >= guaranteed && len(b.accepted) >= b.room(b.limit()) {
		return nil
	}
	b.serial++
	port.open++
	admitted := &connection{Conn: conn, port: port, serial: b.serial, fd: descriptorOf(conn)}
	b.accepted[admitted] = struct{}{}
	return admitted
}

// remove frees a connection's place, if it still has one. The caller must hold mu.
func (b *budget) remove(c *connection) {
	if _, found := b.accepted[c]; found {
		delete(b.accepted, c)
		c.port.open--
	}
}

// review measures the process's own use, closes the connections that do not fit beside it,
// and describes any shortage.
func (b *budget) review() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if open, err := b.count(); err == nil {
		b.own = max(0, open-len(b.accepted))
	}
	limit := b.limit()
	b.shed(limit)
	switch {
	case time.Since(b.lastRefused) < reportFor:
		return fmt.Errorf("connections are refused, because only %d fit within the limit of %d beside the process's own files (%d refused so far); "+
			"find the clients that hold them, or %s", b.room(limit), limit, b.refused, Remedy)
	case b.own > limit-headroom(limit):
		return fmt.Errorf("the process itself uses %d of its limit of %d, and etcd ends the process if it cannot open a file; %s", b.own, limit, Remedy)
	default:
		return nil
	}
}

// shed closes clients' connections, newest first, until the rest fit. It tolerates a small
// excess, so that a file that is open for a moment costs no client its connection. The
// caller must hold mu.
func (b *budget) shed(limit int) {
	room := b.room(limit)
	if len(b.accepted) <= room+headroom(limit)/4 {
		return
	}
	// A limit that has been lowered leaves descriptors open above it.
	own := b.dialled(max(limit, 2*(b.own+len(b.accepted))))
	for _, c := range slices.SortedFunc(maps.Keys(b.accepted), func(x, y *connection) int { return cmp.Compare(y.serial, x.serial) }) {
		if len(b.accepted) > room && c.port.open > guaranteed && !own[pathOf(c)] {
			b.remove(c)
			c.Conn.Close()
			b.refused, b.lastRefused = b.refused+1, time.Now()
		}
	}
}
