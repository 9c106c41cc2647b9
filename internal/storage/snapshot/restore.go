package snapshot

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

// Restored is the outcome of a restore.
type Restored struct {
	Manifest Manifest
	// Config is the path of the snapshot's configuration, for use with --config. It is empty
	// if the snapshot has none.
	Config string
	// Displaced is where the directory's earlier cluster is kept, if it had one.
	Displaced string
}

// Restore replaces the cluster in dir with the snapshot, as a single master. The caller
// must hold the directory's lock. The existing cluster is untouched until the whole
// snapshot has been unpacked and verified.
func Restore(ctx context.Context, lock *datadir.Lock, dir datadir.Dir, path string, identities agefile.Identities) (Restored, error) {
	r, err := openArchive(ctx, path, identities)
	if err != nil {
		return Restored{}, err
	}
	defer r.close()
	restored := Restored{Manifest: r.manifest}
	restored.Displaced, err = lock.Replace(func(staging datadir.Dir) error {
		if err := r.readRest(unpackInto(staging, dir)); err != nil {
			return err
		}
		if err := r.rebuild(staging, dir); err != nil {
			return err
		}
		return ctx.Err()
	})
	if r.seen[configName] {
		restored.Config = filepath.Join(dir.Restored(), configName)
	}
	return restored, err
}

// unpackInto returns a visitor that writes each entry below staging. No entry can
// escape, because the reader validates names and an archive holds no links.
func unpackInto(staging, final datadir.Dir) func(*tar.Header, func(io.Writer) error) error {
	return func(header *tar.Header, copyTo func(io.Writer) error) error {
		path, disk, needed := filepath.Join(staging.Restored(), header.Name), string(final), datadir.Bytes(header.Size)
		if name, isKey := strings.CutPrefix(header.Name, pkiPrefix); isKey {
			path = filepath.Join(staging.PKI(), name)
		} else if header.Name == databaseName {
			// etcd makes a second copy of the database.
			path, disk, needed = unpackedDatabase(staging), final.Etcd(), 2*needed+datastore.NewLogSize
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if free, err := datadir.FreeSpace(filepath.Dir(path)); err == nil && free < needed {
			return fmt.Errorf("the restore needs %s free on the disk of %s, which has %s; make room", needed, disk, free)
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(copyTo(file), file.Close())
	}
}

func unpackedDatabase(staging datadir.Dir) string {
	return filepath.Join(staging.EtcdScratch(), databaseName)
}

// rebuild turns what is unpacked in staging into a data directory that will be at final.
func (r *archiveReader) rebuild(staging, final datadir.Dir) error {
	manifest := r.manifest
	if manifest.Cluster != "" {
		if err := pki.Store(staging.PKI()).CheckRoots(); err != nil {
			return fmt.Errorf("the keys in %s cannot be used: %w", r.path, err)
		}
	}
	database := unpackedDatabase(staging)
	revision, err := datastore.Check(database)
	if err != nil {
		return r.damaged(fmt.Errorf("its datastore fails its check: %w", err))
	}
	if err := datastore.Restore(database, revision, staging, manifest.Member); err != nil {
		return fmt.Errorf("restoring the datastore: %w", err)
	}
	if err := os.Remove(database); err != nil {
		return err
	}
	files, err := relocateConfig(manifest, staging, final)
	if err != nil {
		return r.damaged(err)
	}
	// If the old metadata is readable, keep its ID, snapshot settings and invitation. The
	// directory then still owns its snapshots, and --join may stay in the unit file.
	replaced, _ := final.ReadMetadata()
	return staging.UpdateMetadata(func(metadata *datadir.Metadata) {
		*metadata = datadir.Metadata{
			KubernetesVersion: manifest.KubernetesVersion, EtcdMember: manifest.Member, Endpoint: manifest.Endpoint,
			HasClusterKeys: manifest.Cluster != "", HasDatastore: true, ConfigFiles: files, Identity: restoredIdentity(manifest),
			ID: replaced.ID, Snapshots: replaced.Snapshots, SnapshotRecipients: replaced.SnapshotRecipients,
			Membership: datadir.Membership{Invitation: replaced.Membership.Invitation},
		}
	})
}

// restoredIdentity returns the snapshot's identity for data that is now in the embedded etcd.
func restoredIdentity(manifest Manifest) *datadir.Identity {
	if manifest.Identity == nil || manifest.Cluster == "" {
		return nil
	}
	identity := *manifest.Identity
	identity.Datastore, identity.ClusterUID = datadir.Embedded, ""
	return &identity
}

// relocateConfig points the configuration at the restored copies of its files,
// and returns their paths.
func relocateConfig(manifest Manifest, staging, final datadir.Dir) (files []string, err error) {
	path := filepath.Join(staging.Restored(), configName)
	root, err := userfile.ReadDocument(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && root == nil {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	moved := map[string]string{}
	for original, name := range manifest.Files {
		moved[original] = filepath.Join(final.Restored(), name)
		files = append(files, moved[original])
		// An archive has no entry for an empty directory.
		copied := filepath.Join(staging.Restored(), name)
		if _, err := os.Lstat(copied); err != nil {
			if err := os.MkdirAll(copied, 0o700); err != nil {
				return nil, err
			}
		}
	}
	replaceScalars(root, moved)
	text, err := yaml.Marshal(root)
	if err != nil {
		return nil, err
	}
	return files, errors.Join(atomicfile.Write(path, text), atomicfile.Write(staging.LastConfig(), text))
}

func replaceScalars(node *yaml.Node, replacements map[string]string) {
	if replacement, found := replacements[node.Value]; found {
		node.SetString(replacement)
	} else if flag, value, _ := strings.Cut(node.Value, "="); replacements[value] != "" {
		node.SetString(flag + "=" + replacements[value])
	}
	for _, child := range node.Content {
		replaceScalars(child, replacements)
	}
}
