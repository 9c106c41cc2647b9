package process

import (
	"context"
	"fmt"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/snapshot"
	"github.com/master/master/internal/upstream/version"
)

// prepareUpgrade refuses data that this version cannot run, and saves data that
// it will upgrade. That is done before the new etcd has opened it, so that the
// old binary can read the snapshot.
func (p *process) prepareUpgrade(ctx context.Context) error {
	resolved := p.plane.Load()
	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil || !resolved.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
		return err
	}
	upgrade, err := datadir.CheckUpgrade(metadata.KubernetesVersion, version.Kubernetes())
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", resolved.Dir, err)
	case !upgrade:
		return nil
	case !metadata.HasDatastore || !resolved.Runs(etcd.Name):
		p.log.Warn("Upgrading with no snapshot, since the datastore is not here; a rollback needs etcd's own backup")
		return nil
	}
	p.log.Info("Upgrading", "from", metadata.KubernetesVersion)
	if err := p.takeSnapshot(ctx, snapshot.BeforeUpgrade); err != nil {
		return fmt.Errorf("not upgrading without a snapshot: %w", err)
	}
	return nil
}
