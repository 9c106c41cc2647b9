package election

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
)

// A holder identity is upstream's HOSTNAME_UUID. The first four groups of the
// UUID are the same for every term of one process, which lets a process know
// its own terms, and its predecessors', without writing each one down.
const processIDLength = len("00000000-0000-0000-0000-")

// Process issues the holder identities of one process.
type Process struct {
	id   string
	dead []string

	mu   sync.Mutex
	live map[string]bool
}

// NewProcessID returns the ID for a new process.
func NewProcessID() string { return uuid.NewString()[:processIDLength] }

// NewProcess returns the process with the given ID. dead lists the IDs of
// processes that are proven unable to write, whose Leases it may take at once.
func NewProcess(id string, dead []string) *Process {
	return &Process{id: id, dead: dead, live: map[string]bool{}}
}

// newHolder returns a fresh identity, and a function to call once its fence is
// closed for good.
func (p *Process) newHolder() (holder string, retire func()) {
	hostname, err := os.Hostname()
	if err != nil {
		hostname = "unknown"
	}
	holder = hostname + "_" + p.id + uuid.NewString()[processIDLength:]
	p.mu.Lock()
	defer p.mu.Unlock()
	p.live[holder] = true
	return holder, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.live, holder)
	}
}

// cannotWrite reports whether holder is an ended term of this process, or any
// term of a dead one.
func (p *Process) cannotWrite(holder string) bool {
	id := holder[strings.LastIndex(holder, "_")+1:]
	id = id[:min(len(id), processIDLength)]
	p.mu.Lock()
	defer p.mu.Unlock()
	return id == p.id && !p.live[holder] || slices.Contains(p.dead, id)
}
