package datastore

import (
	"context"
	"errors"
	"io"
	"os"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// replayTimeout is far more than etcd needs to load the largest database that it supports.
const replayTimeout = 10 * time.Minute

// replayLog brings the database in a copy of an etcd's directory up to date. etcd
// acknowledges a write once it is in the write-ahead log, so after a kill the database
// lacks the last writes. It runs an etcd on the copy, which opens no port.
func replayLog(ctx context.Context, dataDir string) (err error) {
	defer containPanic(&err)
	if err := commitLog(etcddir.ToWALDir(dataDir)); err != nil {
		return err
	}
	cfg := embed.NewConfig()
	cfg.Dir, cfg.ForceNewCluster = dataDir, true
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// The election timeout stays etcd's own. An election before the log is applied can panic.
	cfg.QuotaBackendBytes = -1
	// etcd exits on some kinds of damage, and only its log says why.
	fatal := zapcore.NewCore(zapcore.NewConsoleEncoder(zap.NewProductionEncoderConfig()), os.Stderr, zapcore.FatalLevel)
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(fatal))
	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return err
	}
	defer etcd.Close()
	ctx, cancel := context.WithTimeout(ctx, replayTimeout)
	defer cancel()
	select {
	case <-etcd.Server.ReadyNotify():
		return nil
	case <-etcd.Server.StopNotify():
		return errors.New("etcd stopped by itself, as it does if its member was removed from the cluster")
	case <-ctx.Done():
		return ctx.Err()
	}
}

// commitLog marks every entry of a write-ahead log as committed, because ForceNewCluster
// discards the others. etcd records a commit lazily, so those may have been acknowledged.
func commitLog(dir string) error {
	err := commitEntries(dir)
	// A kill can leave half a record at the end, which was never acknowledged.
	if errors.Is(err, io.ErrUnexpectedEOF) && wal.Repair(zap.NewNop(), dir) {
		return commitEntries(dir)
	}
	return err
}

func commitEntries(dir string) error {
	starts, err := wal.ValidSnapshotEntries(zap.NewNop(), dir)
	if err != nil {
		return err
	} else if len(starts) == 0 {
		return errors.New("it has no record to start from")
	}
	log, err := wal.Open(zap.NewNop(), dir, starts[len(starts)-1])
	if err != nil {
		return err
	}
	_, state, entries, err := log.ReadAll()
	if err == nil && len(entries) > 0 {
		state.Commit = entries[len(entries)-1].Index
		err = log.Save(state, nil)
	}
	return errors.Join(err, log.Close())
}
