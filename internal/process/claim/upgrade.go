package claim

import (
	"context"
	"fmt"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

// CheckVersion reports whether a start would upgrade the data, and fails if this version cannot run it.
func CheckVersion(spec *wiring.Spec, metadata datadir.Metadata) (upgrade bool, err error) {
	if !spec.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
		return false, nil
	}
	if upgrade, err = datadir.CheckUpgrade(metadata.KubernetesVersion, version.Kubernetes()); err != nil {
		return false, fmt.Errorf("%s: %w", spec.Dir, err)
	}
	return upgrade, nil
}

// prepareUpgrade refuses data that this version cannot run, and takes a snapshot of data
// that it will upgrade. It runs before the new etcd opens the data, so that the old
// binary can read the snapshot.
func (o Options) prepareUpgrade(ctx context.Context) error {
	spec := o.Spec
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	switch upgrade, err := CheckVersion(spec, metadata); {
	case !upgrade:
		return err
	case !metadata.HasDatastore || !spec.OwnsEtcd():
		o.Log.Warn("Upgrading with no snapshot, since the datastore is not here; a rollback needs etcd's own backup")
		return nil
	}
	o.Log.Info("Upgrading", "from", metadata.KubernetesVersion)
	if err := o.TakeSnapshot(ctx, snapshot.BeforeUpgrade); err != nil {
		return fmt.Errorf("not upgrading without a snapshot: %w", err)
	}
	return nil
}
