package datadir

import (
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/master/master/internal/files/atomicfile"
)

// maxPredecessors is how many earlier processes are remembered. One is not enough,
// because a process may die before it has taken over its predecessor's Leases.
const maxPredecessors = 16

// processRecord is what a process leaves for the next one in its directory.
type processRecord struct {
	ID   string `json:"id"`
	Lock string `json:"lock"`
	// SoleDatastore is whether it ran this directory's etcd as the only member.
	SoleDatastore bool `json:"soleDatastore"`
}

// RecordProcess records the calling process, and returns the IDs of earlier processes
// that provably cannot write to its cluster. Such a process either held this same lock
// or, like the caller, used this directory's single-member etcd. A record alone is not
// proof, because the directory may be a copy.
func (l *Lock) RecordProcess(id string, soleDatastore bool) (dead []string, err error) {
	path := filepath.Join(l.dir.Run(), "processes.json")
	var earlier, kept []processRecord
	// An unreadable record costs no more than a wait for the Leases to expire.
	if data, err := os.ReadFile(path); err != nil || json.Unmarshal(data, &earlier) != nil {
		earlier = nil
	}
	self := processRecord{ID: id, Lock: l.identity(), SoleDatastore: soleDatastore}
	for _, process := range earlier[max(0, len(earlier)-maxPredecessors):] {
		if self.Lock != "" && process.Lock == self.Lock || self.SoleDatastore && process.SoleDatastore {
			dead, kept = append(dead, process.ID), append(kept, process)
		}
	}
	data, err := json.Marshal(append(kept, self))
	if err != nil {
		return nil, err
	}
	return dead, atomicfile.Write(path, data)
}
