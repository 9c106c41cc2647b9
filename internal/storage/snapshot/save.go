package snapshot

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

const partialPattern = ".snapshot-*.partial"

// Save writes a snapshot of dir to path, whether or not its master is running.
// The file appears only once it has been read back and verified. It must leave
// reserve free on its disk.
func Save(ctx context.Context, dir datadir.Dir, path string, reason Reason, reserve datadir.Bytes) (Manifest, error) {
	metadata, err := dir.ReadMetadata()
	if err != nil {
		return Manifest{}, err
	}
	size, copyTo, err := locate(ctx, dir, metadata)
	if err != nil {
		return Manifest{}, err
	}
	// The save needs room for both a copy of the database and the archive.
	if err := checkDestination(ctx, path, 2*size+reserve); err != nil {
		return Manifest{}, err
	}
	manifest := Manifest{
		Format: format, Created: time.Now().UTC(), Reason: reason, KubernetesVersion: metadata.KubernetesVersion,
		Cluster: clusterOf(dir), Member: cmp.Or(metadata.EtcdMember, "master"), Endpoint: metadata.Endpoint, Origin: metadata.ID, Identity: metadata.Identity,
	}
	small, err := gather(dir, metadata, &manifest)
	if err != nil {
		return Manifest{}, err
	}
	// Without this mark, a restore would take the snapshot for one that has no keys.
	if manifest.Cluster == "" && metadata.HasClusterKeys {
		return Manifest{}, errors.New("the etcd CA could not be read; try again")
	}

	database, err := os.CreateTemp(filepath.Dir(path), partialPattern)
	if err != nil {
		return Manifest{}, err
	}
	defer discard(database)
	if err := copyTo(database); err != nil {
		return Manifest{}, err
	}
	if manifest.Revision, err = datastore.Check(database.Name()); err != nil {
		return Manifest{}, fmt.Errorf("the datastore fails its check: %w", err)
	}
	return manifest, publish(ctx, path, manifest, database, small)
}

// locate finds the directory's datastore. The size is zero if it is not known.
func locate(ctx context.Context, dir datadir.Dir, metadata datadir.Metadata) (size datadir.Bytes, copyTo func(io.Writer) error, err error) {
	if metadata.ExternalEtcd && len(metadata.EtcdClient.Servers) > 0 {
		return 0, func(out io.Writer) error { return datastore.CopyExternal(ctx, metadata.EtcdClient, out) }, nil
	}
	size, err = datastore.Size(dir)
	if err != nil && datastore.Serving(ctx, dir) {
		err = nil // a running etcd can still read a database that has been deleted
	}
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && metadata.HasDatastore && !metadata.ExternalEtcd:
		err = fmt.Errorf("the datastore in %s is missing, and no running etcd has it open; put it back, or run `master snapshot restore`", dir.Etcd())
	case missing || metadata.ExternalEtcd:
		err = fmt.Errorf("%s holds no datastore that is in use; name a master's directory with --data-dir, or back up an external etcd with its own tools", dir)
	}
	return size, func(out io.Writer) error { return datastore.Copy(ctx, dir, out) }, err
}

func checkDestination(ctx context.Context, path string, needed datadir.Bytes) error {
	if info, err := os.Stat(path); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
		earlier, err := openArchive(ctx, path)
		if err != nil {
			return fmt.Errorf("%s exists and is not a snapshot; name another file", path)
		}
		earlier.close()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	free, err := datadir.FreeSpace(filepath.Dir(path))
	if err == nil && free < needed {
		err = fmt.Errorf("a snapshot needs %s free in %s, which has less; make room, or save it elsewhere", needed, filepath.Dir(path))
	}
	return err
}

func publish(ctx context.Context, path string, manifest Manifest, database *os.File, small map[string][]byte) error {
	archive, err := os.CreateTemp(filepath.Dir(path), partialPattern)
	if err != nil {
		return err
	}
	defer discard(archive)
	buffered := bufio.NewWriterSize(archive, 1<<20)
	if err := writeArchive(ctx, buffered, manifest, database, small); err != nil {
		return err
	}
	if err := errors.Join(buffered.Flush(), archive.Sync()); err != nil {
		return err
	}
	if _, err := Verify(ctx, archive.Name()); err != nil {
		return fmt.Errorf("reading the new snapshot back: %w", err)
	}
	if err := os.Rename(archive.Name(), path); err != nil {
		return err
	}
	return atomicfile.SyncDir(filepath.Dir(path))
}

func discard(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}
