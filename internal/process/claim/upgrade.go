package claim

import (
	"context"
	"fmt"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/upstream/version"
)

// prepareUpgrade refuses data that this version cannot run, and takes a snapshot of data
// that it will upgrade. It runs before the new etcd opens the data, so that the old
// binary can read the snapshot.
func (o Options) prepareUpgrade(ctx context.Context) error {
	spec := o.Spec
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil || !spec.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
		return err
	}
	upgrade, err := datadir.CheckUpgrade(metadata.KubernetesVersion, version.Kubernetes())
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", spec.Dir, err)
	case !upgrade:
		return nil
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
