package election

import (
	"os"
	"slices"
	"strings"
	"sync"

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

	mu   sync.Mutex
	live map[string]bool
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
	return &Process{id: id, dead: dead, live: map[string]bool{}}
}

// newHolder returns a new identity, and a function to call once the term's fence is
// permanently closed.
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

// cannotWrite reports whether holder is an ended term of this process, or any term of a
// dead process.
func (p *Process) cannotWrite(holder string) bool {
	id := uuidOf(holder)
	id = id[:min(len(id), processIDLength)]
	p.mu.Lock()
	defer p.mu.Unlock()
	return id == p.id && !p.live[holder] || slices.Contains(p.dead, id)
}
