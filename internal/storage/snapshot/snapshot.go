// Package snapshot saves all of a cluster in one file, and restores it.
//
// The file is a gzipped tar archive that ordinary tools can read:
//
//	manifest.json   what it is a snapshot of; always first
//	etcd.db         the datastore
//	pki/            the CAs and keys, and the record of what they have signed
//	master.yaml     the configuration, flags included
//	files/          what the configuration refers to, each under its full path
//	SHA256SUMS      the checksum of each of the above; always last
//
// The archive may be encrypted as a whole, in the age format.
package snapshot

import (
	"time"

	"github.com/master/master/internal/storage/datadir"
)

// format is the version of the archive's layout that this binary writes.
const format = 1

const (
	manifestName = "manifest.json"
	databaseName = "etcd.db"
	configName   = "master.yaml"
	sumsName     = "SHA256SUMS"
	pkiPrefix    = "pki/"
	filesPrefix  = "files/"
)

// These limits apply to everything but the database.
const (
	maxEntries    = 20_000
	maxSmallFile  = 32 << 20
	maxSmallTotal = 512 << 20
)

// Reason is why a snapshot was taken. Only scheduled snapshots are pruned.
type Reason string

// The reasons.
const (
	Manual        Reason = "manual"
	Scheduled     Reason = "scheduled"
	FirstReady    Reason = "first-ready"
	BeforeJoin    Reason = "before-join"
	BeforeUpgrade Reason = "before-upgrade"
	BeforeRecover Reason = "before-recover"
	Rescue        Reason = "rescue"
)

// Manifest describes a snapshot.
type Manifest struct {
	Format  int       `json:"format"`
	Created time.Time `json:"created"`
	Reason  Reason    `json:"reason"`
	// KubernetesVersion is the version that last ran on the data.
	KubernetesVersion string `json:"kubernetesVersion"`
	Revision          int64  `json:"revision"`
	// Cluster tells clusters apart by their keys. It is empty for an etcd that runs alone.
	Cluster  string `json:"cluster,omitempty"`
	Member   string `json:"member"`
	Endpoint string `json:"endpoint,omitempty"`
	// Origin is the ID of the data directory.
	Origin string `json:"origin,omitempty"`
	// Identity is nil in a snapshot from an earlier release.
	Identity *datadir.Identity `json:"identity,omitempty"`
	// Files maps each path in the configuration to its name in the archive.
	Files map[string]string `json:"files,omitempty"`
	// Omitted says which of those paths are not in the archive, and why.
	Omitted []string `json:"omitted,omitempty"`
}
