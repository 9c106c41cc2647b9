package election

import (
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
)

// A holder identity has upstream's form, HOSTNAME_UUID. The first four groups of the
// UUID are the same for every term of one process, so a process can recognize its own
// terms and its predecessors' without recording each term.
const processIDLength = len("00000000-0000-0000-0000-")

// uuidVersion is the version that RFC 9562 reserves for custom layouts. The stock
// programs use version 4.
const uuidVersion = 8

// Process issues the holder identities of one process.
type Process struct {
	id   string
	dead []string

	mu sync.Mutex
	// fences has the fence of every holder that may still write, and of some that no longer can.
	fences map[string]*Fence
}

// NewProcessID returns the ID for a new process.
func NewProcessID() string {
	id := uuid.New()
	id[6] = uuidVersion<<4 | id[6]&0x0f
	return id.String()[:processIDLength]
}

// IsMasters reports whether holder is a term of a master process, and not of a
// stock program.
func IsMasters(holder string) bool {
	id, err := uuid.Parse(uuidOf(holder))
	return err == nil && id.Version() == uuidVersion
}

func uuidOf(holder string) string { return holder[strings.LastIndex(holder, "_")+1:] }

// NewProcess returns the process with the given ID. dead lists the IDs of processes that
// are proven unable to write. Their Leases can be acquired without waiting for expiry.
func NewProcess(id string, dead []string) *Process {
	return &Process{id: id, dead: dead, fences: map[string]*Fence{}}
}

// newHolder returns a new identity, for the term that writes through fence.
func (p *Process) newHolder(fence *Fence) string {
	hostname, err := os.Hostname()
	if err != nil {
		hostname = "unknown"
	}
	holder := hostname + "_" + p.id + uuid.NewString()[processIDLength:]
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.fences, func(_ string, old *Fence) bool { return old.settled() })
	p.fences[holder] = fence
	return holder
}

// cannotWrite reports whether holder is a term of this process whose fence has settled, or
// any term of a dead process.
func (p *Process) cannotWrite(holder string) bool {
	id := uuidOf(holder)
	id = id[:min(len(id), processIDLength)]
	p.mu.Lock()
	defer p.mu.Unlock()
	if fence, ok := p.fences[holder]; ok {
		return fence.settled()
	}
	return id == p.id || slices.Contains(p.dead, id)
}

// endOf returns when a term of this process ended. It is zero for any other holder.
func (p *Process) endOf(holder string) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if fence, ok := p.fences[holder]; ok {
		return fence.whenClosed()
	}
	return time.Time{}
}

// Owns reports whether holder is a term of this process.
func (p *Process) Owns(holder string) bool { return strings.HasPrefix(uuidOf(holder), p.id) }
