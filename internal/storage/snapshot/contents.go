package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

// maxDepth ends the descent into a directory that links to itself.
const maxDepth = 16

// contents collects everything in a snapshot except the datastore.
type contents struct {
	dir      datadir.Dir
	store    string
	manifest *Manifest
	files    map[string][]byte
	total    int64
}

func gather(dir datadir.Dir, metadata datadir.Metadata, manifest *Manifest) (map[string][]byte, error) {
	c := &contents{dir: dir, store: NewStore(dir, metadata.Snapshots).Path, manifest: manifest, files: map[string][]byte{}}
	store := pki.Store(dir.PKI())
	if metadata.HasClusterKeys {
		// A damaged key fails the save. The snapshot could not be restored, and would cause a
		// good one to be pruned.
		roots, err := store.ReadRoots()
		if err != nil {
			return nil, err
		}
		for name, data := range roots {
			c.files[pkiPrefix+name] = data
		}
	}
	config, err := os.ReadFile(dir.LastConfig())
	if err == nil {
		c.files[configName] = config
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	manifest.Files = map[string]string{}
	for _, path := range metadata.ConfigFiles {
		if name := c.nameOf(path); c.add(path, name, 0) {
			manifest.Files[path] = name
		}
	}
	if _, err := os.Stat(store.IssuedDir()); err == nil {
		c.add(store.IssuedDir(), pkiPrefix+filepath.Base(store.IssuedDir()), 0)
	}
	return c.files, nil
}

// nameOf returns a file's name in the archive. The name includes the full path, so that
// relative references between files still work. A file restored from a snapshot keeps
// its earlier name.
func (c *contents) nameOf(path string) string {
	if name, restored := strings.CutPrefix(path, c.dir.Restored()+"/"); restored && strings.HasPrefix(name, filesPrefix) {
		return name
	}
	return filesPrefix + strings.TrimPrefix(path, "/")
}

// add adds a file or directory. It records a failure in Omitted, because a missing file
// must not prevent the backup of the datastore.
func (c *contents) add(path, name string, depth int) bool {
	err := c.read(path, name, depth)
	if err != nil {
		c.manifest.Omitted = append(c.manifest.Omitted, err.Error())
	}
	return err == nil
}

func (c *contents) read(path, name string, depth int) error {
	info, err := userfile.WithinTimeout(path, func() (fs.FileInfo, error) { return os.Stat(path) })
	switch {
	case err != nil:
		return err
	case !isPlainName(name) || depth > maxDepth:
		return fmt.Errorf("%q has a name or a depth that a snapshot cannot hold", path)
	case info.IsDir():
		return c.readDir(path, name, depth)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	case info.Size() > maxSmallFile || c.total+info.Size() > maxSmallTotal/2 || len(c.files) > maxEntries/2:
		return fmt.Errorf("%s is past the limit of %d MiB a file, or %d MiB and %d files in all", path, maxSmallFile>>20, maxSmallTotal>>21, maxEntries/2)
	}
	data, err := userfile.WithinTimeout(path, func() ([]byte, error) { return os.ReadFile(path) })
	if err == nil {
		c.files[name], c.total = data, c.total+info.Size()
	}
	return err
}

func (c *contents) readDir(path, name string, depth int) error {
	entries, err := userfile.WithinTimeout(path, func() ([]fs.DirEntry, error) { return os.ReadDir(path) })
	for _, entry := range entries {
		// Skip hidden entries such as .git, the data directory and the snapshot store.
		if within := filepath.Join(path, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && within != string(c.dir) && within != c.store {
			c.add(within, name+"/"+entry.Name(), depth+1)
		}
	}
	return err
}

// clusterOf identifies a cluster by a hash of its first etcd CA's public key.
func clusterOf(dir datadir.Dir) string {
	key := pki.Store(dir.PKI()).FirstPublicKey(pki.EtcdCA)
	if key == nil {
		return ""
	}
	digest := sha256.Sum256(key)
	return fmt.Sprintf("%x", digest[:8])
}
