package snapshot

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

// maxDepth ends the descent into a directory that links to itself.
const maxDepth = 16

// contents gathers all of a snapshot but its datastore.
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
		// With a damaged key it could not be restored, and would push out one that can.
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

// nameOf keeps a file's whole path, so that files still find each other by
// relative ones. What came from a snapshot keeps the name that it had there.
func (c *contents) nameOf(path string) string {
	if name, restored := strings.CutPrefix(path, c.dir.Restored()+"/"); restored && strings.HasPrefix(name, filesPrefix) {
		return name
	}
	return filesPrefix + strings.TrimPrefix(path, "/")
}

// add notes what it cannot take: a lost manifest must not cost the datastore its backup.
func (c *contents) add(path, name string, depth int) bool {
	err := c.read(path, name, depth)
	if err != nil {
		c.manifest.Omitted = append(c.manifest.Omitted, err.Error())
	}
	return err == nil
}

func (c *contents) read(path, name string, depth int) error {
	info, err := os.Stat(path)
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
	data, err := os.ReadFile(path)
	if err == nil {
		c.files[name], c.total = data, c.total+info.Size()
	}
	return err
}

func (c *contents) readDir(path, name string, depth int) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		// Hidden entries are a tool's own, such as .git.
		if within := filepath.Join(path, entry.Name()); !strings.HasPrefix(entry.Name(), ".") && within != string(c.dir) && within != c.store {
			c.add(within, name+"/"+entry.Name(), depth+1)
		}
	}
	return err
}

// clusterOf identifies a cluster by a key that it keeps for life.
func clusterOf(dir datadir.Dir) string {
	certs, err := certutil.CertsFromFile(pki.Store(dir.PKI()).CACert(pki.EtcdCA))
	if err != nil {
		return ""
	}
	digest := sha256.Sum256(certs[0].RawSubjectPublicKeyInfo)
	return fmt.Sprintf("%x", digest[:8])
}
