package process

import (
	"context"
	"fmt"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/snapshot"
	"github.com/master/master/internal/upstream/version"
)

// checkVersion reports whether this start upgrades the directory's data to the
// next minor version, and refuses data that it cannot run.
func checkVersion(resolved *plane.Plane) (upgrade bool, err error) {
	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil || !resolved.HoldsData() || !metadata.HasClusterKeys && !metadata.HasDatastore {
		return false, err
	}
	if upgrade, err = datadir.CheckUpgrade(metadata.KubernetesVersion, version.Kubernetes()); err != nil {
		return false, fmt.Errorf("%s: %w", resolved.Dir, err)
	}
	return upgrade, nil
}

// prepareUpgrade runs before the new etcd has opened the data, so that the old
// binary can read the snapshot.
func (p *process) prepareUpgrade(ctx context.Context) error {
	resolved := p.plane.Load()
	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if !metadata.HasDatastore || !resolved.Runs(etcd.Name) {
		p.log.Warn("Upgrading with no snapshot, since the datastore is not here; a rollback needs etcd's own backup")
		return nil
	}
	if err := p.takeSnapshot(ctx, snapshot.BeforeUpgrade); err != nil {
		return fmt.Errorf("not upgrading without a snapshot: %w", err)
	}
	return nil
}
