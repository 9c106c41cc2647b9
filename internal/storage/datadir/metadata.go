package datadir

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
)

// Format is the version of the directory's layout that this binary writes.
const Format = 1

// Metadata is the content of the directory's master.json.
type Metadata struct {
	Format int `json:"format"`
	// ID distinguishes this directory from a restored copy, so that each prunes only its own
	// snapshots.
	ID string `json:"id,omitempty"`
	// KubernetesVersion is the version that last ran here.
	KubernetesVersion string `json:"kubernetesVersion"`
	// EtcdMember is chosen once, so that it survives a change of hostname.
	EtcdMember string `json:"etcdMember,omitempty"`
	// HasClusterKeys is set once the CAs and keys are created. From then on data depends on
	// them, so a missing key must not be regenerated.
	HasClusterKeys bool `json:"hasClusterKeys,omitempty"`
	// HasDatastore is set once etcd has been ready. From then on a missing datastore is an
	// error, and must not be replaced by an empty one.
	HasDatastore bool `json:"hasDatastore,omitempty"`
	// ExternalEtcd is set while the cluster uses an external etcd, which makes any local
	// etcd data stale.
	ExternalEtcd bool `json:"externalEtcd,omitempty"`
	// EtcdClient reaches that etcd, for commands that have no configuration.
	EtcdClient EtcdClient `json:"etcdClient,omitzero"`
	// EtcdUnit names the split unit that the embedded etcd has handed its data to.
	EtcdUnit string `json:"etcdUnit,omitempty"`
	// Endpoint is the cluster's URL as last configured, for commands that make
	// files for other hosts.
	Endpoint string `json:"endpoint,omitempty"`
	// Kubeconfig is the path last given with --kubeconfig, for `master kubectl`.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// Snapshots is the configured snapshot directory, or empty for the default.
	Snapshots string `json:"snapshots,omitempty"`
	// SnapshotRecipients are the configured age recipients, for commands that save a snapshot.
	SnapshotRecipients []string `json:"snapshotRecipients,omitempty"`
	// ConfigFiles are the files and directories that the last configuration referred to.
	ConfigFiles []string `json:"configFiles,omitempty"`
	// Identity is nil in a directory that only earlier releases have run.
	Identity *Identity `json:"identity,omitempty"`
	// Membership is empty for a master that has always been single.
	Membership Membership `json:"membership,omitzero"`
}

// Membership is a master's state in a cluster of several masters.
type Membership struct {
	// Clustered is set while its etcd listens for other members.
	Clustered bool `json:"clustered,omitempty"`
	// Peers are the other voting members' URLs, as last seen.
	Peers []string `json:"peers,omitempty"`
	// Invitation is the ID of the invitation with which this master joined.
	Invitation string `json:"invitation,omitempty"`
	// InitialCluster is etcd's flag of that name, from the join until the promotion.
	InitialCluster string `json:"initialCluster,omitempty"`
	// PromotesItself is set for the same time if the other member is a split unit, which promotes nobody.
	PromotesItself bool `json:"promotesItself,omitempty"`
	// Removed is set once this member has been removed from the cluster.
	Removed bool `json:"removed,omitempty"`
	// LeavingFor names a split unit while this member is being removed in its favour.
	LeavingFor string `json:"leavingFor,omitempty"`
	// Unit is set in the directory of a split etcd unit, whose master manages the members.
	Unit bool `json:"unit,omitempty"`
}

// EtcdClient is what a client needs to reach an etcd outside the process.
type EtcdClient struct {
	Servers  []string `json:"servers"`
	CAFile   string   `json:"caFile,omitempty"`
	CertFile string   `json:"certFile,omitempty"`
	KeyFile  string   `json:"keyFile,omitempty"`
}

// updating serialises metadata updates within the process. The directory's lock excludes
// other processes.
var updating sync.Mutex

// MetadataFile holds the Metadata.
func (d Dir) MetadataFile() string { return d.join("master.json") }

// ReadMetadata returns the zero Metadata for a directory that was never used.
func (d Dir) ReadMetadata() (Metadata, error) {
	var metadata Metadata
	data, err := os.ReadFile(d.MetadataFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return metadata, nil
	case errors.Is(err, fs.ErrPermission):
		return metadata, fmt.Errorf("%w; run as the owner of %s", err, d)
	case err != nil:
		return metadata, err
	}
	if err := json.Unmarshal(data, &metadata); err != nil || metadata.Format < 1 {
		return metadata, fmt.Errorf("%s is damaged; restore it from a backup, or run `master snapshot restore`", d.MetadataFile())
	}
	if metadata.Format > Format {
		return metadata, fmt.Errorf("%s has data format %d and this master reads up to %d; run the newer master that wrote it", d, metadata.Format, Format)
	}
	return metadata, nil
}

// HasEtcdData reports whether etcd has ever started here.
func (d Dir) HasEtcdData() bool { return userfile.MayExist(filepath.Join(d.Etcd(), memberName)) }

// CheckRecorded fails if the directory has etcd data but no metadata, because the data's
// version and membership would be unknown.
func (d Dir) CheckRecorded() error {
	if d.HasEtcdData() && !userfile.MayExist(d.MetadataFile()) {
		return fmt.Errorf("%s is missing beside the cluster's data; put it back, or run `master snapshot restore`", d.MetadataFile())
	}
	return nil
}

// UpdateMetadata changes the metadata, creating it if necessary. The caller must hold
// the directory's lock.
func (d Dir) UpdateMetadata(change func(*Metadata)) error {
	updating.Lock()
	defer updating.Unlock()
	metadata, err := d.ReadMetadata()
	if err != nil {
		return err
	}
	change(&metadata)
	metadata.Format, metadata.ID = Format, cmp.Or(metadata.ID, rand.Text())
	data, err := json.MarshalIndent(metadata, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(d.MetadataFile(), append(data, '\n'))
}
