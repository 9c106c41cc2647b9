package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/master/master/internal/atomicfile"
)

// Format is the version of the directory's layout that this binary writes.
const Format = 1

// Metadata is the directory's record of itself.
type Metadata struct {
	Format int `json:"format"`
	// KubernetesVersion is the version that last ran here.
	KubernetesVersion string `json:"kubernetesVersion"`
	// EtcdMember is chosen once, so that it survives a change of hostname.
	EtcdMember string `json:"etcdMember,omitempty"`
	// HasClusterKeys is set once the CAs and keys are made. From then on data
	// depends on them, and a missing one must not be replaced.
	HasClusterKeys bool `json:"hasClusterKeys,omitempty"`
	// Endpoint is the cluster's URL as last configured, for commands that make
	// files for other hosts.
	Endpoint string `json:"endpoint,omitempty"`
	// Kubeconfig is the one last given with --kubeconfig, for `master kubectl`.
	Kubeconfig string `json:"kubeconfig,omitempty"`
}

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
		return metadata, fmt.Errorf("%s is damaged; restore it from a backup", d.metadataFile())
	}
	if metadata.Format > Format {
		return metadata, fmt.Errorf("%s has data format %d and this master reads up to %d; run the newer master that wrote it", d, metadata.Format, Format)
	}
	return metadata, nil
}

// WriteMetadata replaces the record.
func (d Dir) WriteMetadata(metadata Metadata) error {
	metadata.Format = Format
	data, err := json.MarshalIndent(metadata, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Write(d.metadataFile(), append(data, '\n'))
}
