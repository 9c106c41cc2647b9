package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/descriptors"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
)

// beginBootstrap marks a datastore that is about to be created, and discards
// what an interrupted creation left.
//
// etcd's first start is not atomic. If etcd stops after creating its WAL and before
// recording its own membership there, it never elects a leader again. While the marker
// exists, there is no data to lose and the start can be redone.
func (s *server) beginBootstrap() error {
	metadata, err := s.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	if err := s.Dir.CheckEtcdLink(); err != nil {
		return err
	}
	switch {
	case metadata.EtcdUnit != "":
		return membership.ErrMoved
	case metadata.Membership.Removed && metadata.Membership.Unit:
		return membership.ErrUnitRemoved
	case metadata.Membership.Removed:
		return membership.ErrRemoved
	case metadata.HasDatastore:
		return s.checkDataIsThere()
	case metadata.Membership.Clustered:
		return nil // the leader remembers what a joining member has received, so its data must be kept
	}
	if _, err := os.Stat(s.Dir.BootstrapMarker()); err == nil {
		return os.RemoveAll(etcddir.ToMemberDir(s.Dir.Etcd()))
	}
	if s.Dir.HasEtcdData() {
		return nil
	}
	return atomicfile.Write(s.Dir.BootstrapMarker(), []byte("etcd has not finished its first start; its data here will be discarded.\n"))
}

// checkDataIsThere fails if the database or the WAL is missing, so that etcd does not
// replace a lost cluster with an empty one.
func (s *server) checkDataIsThere() error {
	missing := etcddir.ToBackendFileName(s.Dir.Etcd())
	if database, err := os.Stat(missing); err == nil && database.Size() > 0 {
		if missing = etcddir.ToWALDir(s.Dir.Etcd()); wal.Exist(missing) {
			return checkWAL(missing)
		}
	}
	// wal.Exist takes a directory that it cannot open for a missing one.
	if _, err := os.ReadDir(missing); descriptors.Exhausted(err) {
		return fmt.Errorf("%w; %s", err, descriptors.Remedy)
	}
	return fmt.Errorf("%s, which held the cluster's data, is missing or empty; mount its disk or put it back, or stop master and run `master snapshot restore`", missing)
}

// endBootstrap removes the marker. The removal must be durable before the first write is
// accepted.
func (s *server) endBootstrap() error {
	if err := os.Remove(s.Dir.BootstrapMarker()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := atomicfile.SyncDir(s.Dir.Etcd()); err != nil {
		return err
	}
	return s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.HasDatastore = true })
}
