package etcd

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/master/master/internal/atomicfile"
)

// etcd's first start is not atomic. Stopped after it has made its log and before
// it has written its own membership there, it never elects a leader again. So a
// marker stands until it is first ready, and while it does there is no data to lose.
func (s *Server) bootstrapMarker() string { return filepath.Join(s.Dir.Etcd(), "bootstrapping") }

// beginBootstrap marks a datastore that is about to be created, and discards
// what an interrupted creation left.
func (s *Server) beginBootstrap() error {
	member := etcddir.ToMemberDir(s.Dir.Etcd())
	if _, err := os.Stat(s.bootstrapMarker()); err == nil {
		return os.RemoveAll(member)
	}
	if _, err := os.Stat(member); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Write(s.bootstrapMarker(), []byte("etcd has not finished its first start; its data here will be discarded.\n"))
}

// endBootstrap must be durable before the first write is accepted.
func (s *Server) endBootstrap() error {
	if err := os.Remove(s.bootstrapMarker()); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return atomicfile.SyncDir(s.Dir.Etcd())
}
