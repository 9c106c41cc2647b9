package etcd

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/master/master/internal/atomicfile"
	"github.com/master/master/internal/datadir"
)

// etcd's first start is not atomic. Stopped after it has made its log and before
// it has written its own membership there, it never elects a leader again. So a
// marker stands until it is first ready, and while it does there is no data to lose.
func (s *Server) bootstrapMarker() string { return filepath.Join(s.Dir.Etcd(), "bootstrapping") }

// beginBootstrap marks a datastore that is about to be created, and discards
// what an interrupted creation left.
func (s *Server) beginBootstrap() error {
	metadata, err := s.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	member := etcddir.ToMemberDir(s.Dir.Etcd())
	_, absent := os.Stat(member)
	switch {
	case metadata.Membership.Removed:
		return ErrRemoved
	case metadata.HasDatastore && errors.Is(absent, fs.ErrNotExist):
		return fmt.Errorf("%s, which held the cluster's data, is missing; put it back, or stop master and run `master snapshot restore`", member)
	case metadata.HasDatastore || metadata.Membership.Clustered:
		return nil // the leader remembers what a joining member has received, so that must stay
	}
	if _, err := os.Stat(s.bootstrapMarker()); err == nil {
		return os.RemoveAll(member)
	}
	if !errors.Is(absent, fs.ErrNotExist) {
		return absent
	}
	return atomicfile.Write(s.bootstrapMarker(), []byte("etcd has not finished its first start; its data here will be discarded.\n"))
}

// endBootstrap must be durable before the first write is accepted.
func (s *Server) endBootstrap() error {
	if err := os.Remove(s.bootstrapMarker()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := atomicfile.SyncDir(s.Dir.Etcd()); err != nil {
		return err
	}
	return s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.HasDatastore = true })
}
