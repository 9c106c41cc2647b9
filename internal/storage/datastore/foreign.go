package datastore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/etcdserver/api/membership"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/schema"
	"google.golang.org/protobuf/proto"

	"github.com/master/master/internal/storage/datadir"
)

// ErrRunning matches the error for a database that an etcd has open.
var ErrRunning = errors.New("is open in a running etcd")

const (
	// lockTimeout is short, because a stopped etcd holds no lock. Zero would mean no timeout.
	lockTimeout = 100 * time.Millisecond
	// A database is a whole number of sectors, so a remainder is a snapshot's checksum.
	sectorSize = 512
)

// Source names the data of an etcd that master did not run: a snapshot that etcdctl
// saved or, if that is empty, the etcd's own directories.
type Source struct {
	Snapshot string
	DataDir  string
	// WALDir is empty if the write-ahead log is in DataDir.
	WALDir string
}

// Database is the path of the source's database.
func (s Source) Database() string { return cmp.Or(s.Snapshot, etcddir.ToBackendFileName(s.DataDir)) }

func (s Source) wal() string { return cmp.Or(s.WALDir, etcddir.ToWALDir(s.DataDir)) }

// Foreign is a Source that is open for reading. Until it is closed, an etcd that
// starts on the same data waits.
type Foreign struct {
	Source
	// Version is the version of etcd that the data is for, or empty if the data does not say.
	Version string
	Members []membership.Member
	// Size is how many bytes a copy takes.
	Size datadir.Bytes

	db       *bolt.DB
	revision int64
}

// Open verifies the data, and changes none of it.
func (s Source) Open() (*Foreign, error) {
	info, err := os.Stat(s.Database())
	if err != nil {
		return nil, err
	}
	f := &Foreign{Source: s, Size: datadir.Bytes(info.Size())}
	if !info.Mode().IsRegular() || info.Size() == 0 {
		return nil, f.damaged(errors.New("it is empty, or is not a regular file"))
	}
	f.db, err = bolt.Open(s.Database(), 0, &bolt.Options{ReadOnly: true, Timeout: lockTimeout})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return nil, fmt.Errorf("%s %w", s.Database(), ErrRunning)
	case errors.Is(err, os.ErrPermission):
		return nil, err
	case err != nil:
		return nil, f.damaged(err)
	}
	if err := f.inspect(info.Size()); err != nil {
		f.Close()
		return nil, f.damaged(err)
	}
	return f, nil
}

// Close releases the data.
func (f *Foreign) Close() { f.db.Close() }

func (f *Foreign) damaged(cause error) error {
	return fmt.Errorf("%s is not a sound etcd database (%w)", f.Database(), cause)
}

func (f *Foreign) inspect(size int64) (err error) {
	defer containPanic(&err)
	if err := f.verifyChecksum(size); err != nil {
		return err
	}
	return f.db.View(func(tx *bolt.Tx) error {
		// This comes first, because reading past the end of a mapped file would end the process.
		if tx.Size() > size {
			return errors.New("it is truncated")
		}
		members, cluster := tx.Bucket(schema.Members.Name()), tx.Bucket(schema.Cluster.Name())
		if members == nil || cluster == nil || tx.Bucket(schema.Key.Name()) == nil {
			return errors.New("it lacks etcd's buckets")
		}
		if f.revision, err = Check(f.Database()); err != nil {
			return err
		}
		if f.Snapshot == "" {
			if err := f.addLogSize(); err != nil {
				return err
			}
		}
		f.Version = string(cluster.Get(schema.ClusterClusterVersionKeyName))
		return members.ForEach(func(_, value []byte) error {
			var member membership.Member
			err := json.Unmarshal(value, &member)
			f.Members = append(f.Members, member)
			return err
		})
	})
}

// verifyChecksum checks the SHA-256 that ends a snapshot. A copy of a database has none.
func (f *Foreign) verifyChecksum(size int64) error {
	if size%sectorSize == 0 {
		return nil
	}
	file, err := os.Open(f.Database())
	if err != nil {
		return err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.CopyN(hash, file, size-sha256.Size); err != nil {
		return err
	}
	recorded, err := io.ReadAll(file)
	if err == nil && !bytes.Equal(recorded, hash.Sum(nil)) {
		return errors.New("its checksum does not match")
	}
	return err
}

func (f *Foreign) addLogSize() error {
	segments, err := os.ReadDir(f.wal())
	if err != nil {
		return fmt.Errorf("its write-ahead log cannot be read: %w", err)
	}
	for _, segment := range segments {
		if info, err := segment.Info(); err == nil {
			f.Size += datadir.Bytes(info.Size())
		}
	}
	return nil
}

// Newest returns the newest value of any key that begins with prefix, and reports whether there is one.
func (f *Foreign) Newest(prefix string) (value []byte, found bool, err error) {
	err = f.db.View(func(tx *bolt.Tx) error {
		revisions := tx.Bucket(schema.Key.Name()).Cursor()
		for revision, stored := revisions.Last(); revision != nil && !found; revision, stored = revisions.Prev() {
			var entry mvccpb.KeyValue
			if err := proto.Unmarshal(stored, &entry); err != nil {
				return err
			}
			if strings.HasPrefix(string(entry.Key), prefix) {
				value, found = entry.Value, true
			}
		}
		return nil
	})
	return value, found, err
}

// Import creates a single-member datastore in dir from the data. The old members are
// not part of it, and cannot connect to it. dir must not have a datastore.
func (f *Foreign) Import(ctx context.Context, dir datadir.Dir, member string) error {
	if f.Snapshot != "" {
		return Restore(f.Snapshot, f.revision, dir, member)
	}
	scratch := filepath.Join(dir.EtcdScratch(), "etcd.foreign")
	defer os.RemoveAll(scratch)
	if err := f.copyTo(scratch); err != nil {
		return err
	}
	if err := replayLog(ctx, scratch); err != nil {
		return fmt.Errorf("applying the write-ahead log of %s: %w", f.DataDir, err)
	}
	database := etcddir.ToBackendFileName(scratch)
	if len(f.Members) > 1 {
		return Restore(database, f.revision, dir, member)
	}
	// The only member has every revision that a client can have seen, so the numbering goes on.
	return restore(database, dir, member, 0)
}

func (f *Foreign) copyTo(dataDir string) error {
	if err := os.CopyFS(etcddir.ToSnapDir(dataDir), os.DirFS(etcddir.ToSnapDir(f.DataDir))); err != nil {
		return err
	}
	return os.CopyFS(etcddir.ToWALDir(dataDir), os.DirFS(f.wal()))
}
