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
)

// Format is the version of the directory's layout that this binary writes.
const Format = 1

// Metadata is the directory's record of itself.
type Metadata struct {
	Format int `json:"format"`
	// ID tells this directory from a restored copy of it, whose snapshots are not its own.
	ID string `json:"id,omitempty"`
	// KubernetesVersion is the version that last ran here.
	KubernetesVersion string `json:"kubernetesVersion"`
	// EtcdMember is chosen once, so that it survives a change of hostname.
	EtcdMember string `json:"etcdMember,omitempty"`
	// HasClusterKeys is set once the CAs and keys are made. From then on data
	// depends on them, and a missing one must not be replaced.
	HasClusterKeys bool `json:"hasClusterKeys,omitempty"`
	// HasDatastore is set once etcd has been ready. From then on a missing one is
	// a fault, and no reason to begin an empty cluster.
	HasDatastore bool `json:"hasDatastore,omitempty"`
	// ExternalEtcd is set while the cluster's data is in another's etcd, so that any here is stale.
	ExternalEtcd bool `json:"externalEtcd,omitempty"`
	// Endpoint is the cluster's URL as last configured, for commands that make
	// files for other hosts.
	Endpoint string `json:"endpoint,omitempty"`
	// Kubeconfig is the one last given with --kubeconfig, for `master kubectl`.
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// Snapshots is the directory of snapshots, if another than the default was configured.
	Snapshots string `json:"snapshots,omitempty"`
	// ConfigFiles are the files and directories that the last configuration referred to.
	ConfigFiles []string `json:"configFiles,omitempty"`
	// Membership is empty for a master that has always been single.
	Membership Membership `json:"membership,omitzero"`
}

// Membership is a master's place among others.
type Membership struct {
	// Clustered is set while its etcd listens for other members.
	Clustered bool `json:"clustered,omitempty"`
	// Peers are the other voting members' URLs, as last seen.
	Peers []string `json:"peers,omitempty"`
	// Invitation identifies the one with which it joined.
	Invitation string `json:"invitation,omitempty"`
	// InitialCluster is etcd's flag of that name, from the join until the promotion.
	InitialCluster string `json:"initialCluster,omitempty"`
	// Removed is set once the cluster has put it out.
	Removed bool `json:"removed,omitempty"`
}

// updating serialises changes of the record. Between processes the directory's lock does.
var updating sync.Mutex

func (d Dir) metadataFile() string { return d.join("master.json") }

// ReadMetadata returns the zero Metadata for a directory that was never used.
func (d Dir) ReadMetadata() (Metadata, error) {
	var metadata Metadata
	data, err := os.ReadFile(d.metadataFile())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return metadata, nil
	case errors.Is(err, fs.ErrPermission):
		return metadata, fmt.Errorf("%w; run as the owner of %s", err, d)
	case err != nil:
		return metadata, err
	}
	if err := json.Unmarshal(data, &metadata); err != nil || metadata.Format < 1 {
		return metadata, fmt.Errorf("%s is damaged; restore it from a backup, or run `master snapshot restore`", d.metadataFile())
	}
	if metadata.Format > Format {
		return metadata, fmt.Errorf("%s has data format %d and this master reads up to %d; run the newer master that wrote it", d, metadata.Format, Format)
	}
	return metadata, nil
}

// HasEtcdData reports whether etcd has ever started here.
func (d Dir) HasEtcdData() bool { return exists(filepath.Join(d.Etcd(), "member")) }

// CheckRecorded refuses a datastore whose record is lost: its version and its
// place among other masters would be a guess.
func (d Dir) CheckRecorded() error {
	if d.HasEtcdData() && !exists(d.metadataFile()) {
		return fmt.Errorf("%s is missing beside the cluster's data; put it back, or run `master snapshot restore`", d.metadataFile())
	}
	return nil
}

// UpdateMetadata changes the record, or makes it. The caller must hold the directory's lock.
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
	return atomicfile.Write(d.metadataFile(), append(data, '\n'))
}
