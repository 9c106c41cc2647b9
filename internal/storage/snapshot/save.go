package snapshot

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

const (
	partialPattern = ".snapshot-*.partial"
	// A partial file that has not grown for this long is left from a killed process.
	abandonedAfter = time.Hour
	// saveTries outlasts a rotation, which changes the keys three times.
	saveTries = 4
)

var errKeysChanged = errors.New("the cluster's keys kept changing during the snapshot; try again")

// Options say how a snapshot is saved.
type Options struct {
	Reason Reason
	// Reserve is the space that must stay free.
	Reserve datadir.Bytes
	// Recipients are the age public keys to encrypt to. With none, the file is not encrypted.
	Recipients []string
}

// Saved is a snapshot that has just been written.
type Saved struct {
	Manifest
	File string
	// Key opens this one file, if it is encrypted. It exists only in memory.
	Key agefile.Identities
}

// Save writes a snapshot of dir to path, whether or not its master is running.
// The file appears only once it has been read back and verified.
func Save(ctx context.Context, dir datadir.Dir, path string, options Options) (saved Saved, err error) {
	for range saveTries {
		if saved, err = saveOnce(ctx, dir, path, options); !errors.Is(err, errKeysChanged) {
			break
		}
	}
	return saved, err
}

func saveOnce(ctx context.Context, dir datadir.Dir, path string, options Options) (Saved, error) {
	recipients, err := agefile.ParseRecipients(options.Recipients)
	if err != nil {
		return Saved{}, err
	}
	metadata, err := dir.ReadMetadata()
	if err != nil {
		return Saved{}, err
	}
	size, copyTo, err := locate(ctx, dir, metadata)
	if err != nil {
		return Saved{}, err
	}
	// The database is copied and checked first. That copy is not encrypted, so it must
	// stay in the data directory if the snapshot is to be.
	scratch := filepath.Dir(path)
	if len(recipients) > 0 {
		scratch = dir.Run()
	}
	if err := prepareDestination(ctx, path, scratch, size, options.Reserve); err != nil {
		return Saved{}, err
	}
	manifest := Manifest{
		Format: format, Created: time.Now().UTC(), Reason: options.Reason, KubernetesVersion: metadata.KubernetesVersion,
		Cluster: clusterOf(dir), Member: cmp.Or(metadata.EtcdMember, "master"), Endpoint: metadata.Endpoint, Origin: metadata.ID, Identity: metadata.Identity,
	}
	small, err := gather(dir, metadata, &manifest)
	if err != nil {
		return Saved{}, err
	}
	// Without this mark, a restore would take the snapshot for one that has no keys.
	if manifest.Cluster == "" && metadata.HasClusterKeys {
		return Saved{}, errors.New("the etcd CA could not be read; try again")
	}

	database, err := os.CreateTemp(scratch, partialPattern)
	if err != nil {
		return Saved{}, err
	}
	defer discard(database)
	databasePath := unlink(database)
	if err := copyTo(database); err != nil {
		return Saved{}, err
	}
	if err := checkSameKeys(dir, small); err != nil {
		return Saved{}, err
	}
	if manifest.Revision, err = datastore.Check(databasePath); err != nil {
		return Saved{}, fmt.Errorf("the datastore fails its check: %w", err)
	}
	key, err := publish(ctx, path, recipients, manifest, database, small)
	return Saved{Manifest: manifest, File: path, Key: key}, err
}

// checkSameKeys fails if a rotation has changed a key since it was gathered. The copy of
// the database may then hold Secrets or tokens that the gathered keys cannot read.
func checkSameKeys(dir datadir.Dir, gathered map[string][]byte) error {
	store := pki.Store(dir.PKI())
	for _, file := range []string{store.EncryptionConfig(), store.ServiceAccountKey()} {
		before, found := gathered[pkiPrefix+filepath.Base(file)]
		if now, err := os.ReadFile(file); found && (err != nil || !bytes.Equal(before, now)) {
			return cmp.Or(err, errKeysChanged)
		}
	}
	return nil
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

// prepareDestination checks that the snapshot may be written to path, and that there is
// room for it there and for a copy of the database in scratch.
func prepareDestination(ctx context.Context, path, scratch string, size, reserve datadir.Bytes) error {
	if info, err := os.Stat(path); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
		if _, _, err := describe(ctx, path); err != nil {
			return fmt.Errorf("%s exists and is not a snapshot; name another file", path)
		}
	}
	for _, place := range []string{filepath.Dir(path), scratch} {
		if err := os.MkdirAll(place, 0o700); err != nil {
			return err
		}
		sweep(place)
	}
	needed := size + reserve
	if !datadir.OnDifferentDisks(filepath.Dir(path), scratch) {
		needed += size
	}
	return cmp.Or(checkRoom(filepath.Dir(path), needed, "save it elsewhere"),
		checkRoom(scratch, needed, "run `master snapshot save --unencrypted` with a file on another disk"))
}

func checkRoom(dir string, needed datadir.Bytes, otherwise string) error {
	free, err := datadir.FreeSpace(dir)
	if err == nil && free < needed {
		err = fmt.Errorf("a snapshot needs %s free in %s, which has less; make room, or %s", needed, dir, otherwise)
	}
	return err
}

// sweep removes the partial files that killed processes have left in a directory.
func sweep(dir string) {
	files, _ := os.ReadDir(dir) // the save that follows reports a bad directory
	for _, file := range files {
		partial, _ := filepath.Match(partialPattern, file.Name())
		if info, err := file.Info(); partial && err == nil && time.Since(info.ModTime()) > abandonedAfter {
			os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}

func publish(ctx context.Context, path string, recipients agefile.Recipients, manifest Manifest, database *os.File, small map[string][]byte) (agefile.Identities, error) {
	archive, err := os.CreateTemp(filepath.Dir(path), partialPattern)
	if err != nil {
		return nil, err
	}
	defer discard(archive)
	buffered := bufio.NewWriterSize(archive, 1<<20)
	key, err := encrypting(buffered, recipients, manifest, func(out io.Writer) error { return writeArchive(ctx, out, manifest, database, small) })
	if err != nil {
		return nil, err
	}
	if err := errors.Join(buffered.Flush(), archive.Sync()); err != nil {
		return nil, err
	}
	if _, err := Verify(ctx, archive.Name(), key); err != nil {
		return nil, fmt.Errorf("reading the new snapshot back: %w", err)
	}
	if err := os.Rename(archive.Name(), path); err != nil {
		return nil, err
	}
	return key, atomicfile.SyncDir(filepath.Dir(path))
}

// unlink removes an open file's name, so that not even a kill leaves its content behind. It
// returns a path by which this process can still open it. Without /proc, the name has to stay.
func unlink(file *os.File) string {
	path := fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if _, err := os.Stat(path); err != nil || os.Remove(file.Name()) != nil {
		return file.Name()
	}
	return path
}

func discard(file *os.File) {
	file.Close()
	os.Remove(file.Name())
}
