package etcd

import (
	"context"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.uber.org/zap"
)

const purgeInterval = 30 * time.Second

// purger removes old WAL and snapshot files in etcd's place. etcd's own loop ends the
// process when it cannot list a directory, which would destroy the only copy of deleted
// data, and would make a brief shortage of descriptors fatal.
type purger struct {
	log               *zap.Logger
	dir               string
	keepWAL, keepSnap uint
}

// takeOverPurging turns etcd's own purging off.
func takeOverPurging(cfg *embed.Config, log *zap.Logger) purger {
	snapshots := &cfg.MaxSnapFiles
	p := purger{log: log, dir: cfg.Dir, keepWAL: cfg.MaxWalFiles, keepSnap: *snapshots}
	cfg.MaxWalFiles, *snapshots = 0, 0
	return p
}

// purge purges at intervals until ctx ends.
func (p purger) purge(ctx context.Context) error {
	for {
		p.once(fileutil.PurgeFileWithDoneNotify, etcddir.ToWALDir(p.dir), "wal", p.keepWAL)
		p.once(fileutil.PurgeFileWithoutFlock, etcddir.ToSnapDir(p.dir), "snap", p.keepSnap)
		p.once(fileutil.PurgeFileWithoutFlock, etcddir.ToSnapDir(p.dir), "snap.db", p.keepSnap)
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(purgeInterval):
		}
	}
}

type purgeLoop func(log *zap.Logger, dir, suffix string, keep uint, interval time.Duration, stop <-chan struct{}) (<-chan struct{}, <-chan error)

// once runs one round of a loop of etcd's. A keep of zero means no limit.
func (p purger) once(loop purgeLoop, dir, suffix string, keep uint) {
	if keep == 0 {
		return
	}
	stopped := make(chan struct{})
	close(stopped)
	done, failed := loop(zap.NewNop(), dir, suffix, keep, purgeInterval, stopped)
	<-done
	select {
	case err := <-failed:
		p.log.Warn("Cannot remove etcd's old files, and will try again", zap.Error(err))
	default:
	}
}
