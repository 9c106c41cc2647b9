package snapshot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/master/master/internal/storage/datadir"
)

const extension = ".tar.gz"

// Store is the directory in which a master keeps the snapshots that it takes by
// itself. Other masters and clusters may share it.
type Store struct {
	Dir  datadir.Dir
	Path string
}

// NewStore returns the store at path, or the default one when that is empty.
func NewStore(dir datadir.Dir, path string) Store { return Store{dir, cmp.Or(path, dir.Snapshots())} }

// Entry is a file in a store.
type Entry struct {
	File              string    `json:"file"`
	Size              int64     `json:"size"`
	Created           time.Time `json:"created,omitzero"`
	Reason            Reason    `json:"reason,omitempty"`
	KubernetesVersion string    `json:"kubernetesVersion,omitempty"`
	Member            string    `json:"member,omitempty"`
	Encrypted         bool      `json:"encrypted,omitempty"`
	// Error is why the file cannot be read.
	Error string `json:"error,omitempty"`

	cluster, origin string
}

// List describes the snapshots, oldest first. It does not verify them.
func (s Store) List(ctx context.Context) ([]Entry, error) {
	files, err := os.ReadDir(s.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	entries := []Entry{}
	for _, file := range files {
		info, err := file.Info()
		if err != nil || strings.HasPrefix(file.Name(), ".") {
			continue
		}
		entry := Entry{File: filepath.Join(s.Path, file.Name()), Size: info.Size()}
		m, encrypted, err := describe(ctx, entry.File)
		if entry.Encrypted = encrypted; err == nil {
			entry.Created, entry.Reason, entry.KubernetesVersion, entry.Member = m.Created, m.Reason, m.KubernetesVersion, m.Member
			entry.cluster, entry.origin = m.Cluster, m.Origin
		} else if entry.Error = err.Error(); !strings.HasSuffix(strings.TrimSuffix(file.Name(), EncryptedExtension), extension) {
			continue
		}
		entries = append(entries, entry)
	}
	slices.SortStableFunc(entries, func(a, b Entry) int { return a.Created.Compare(b.Created) })
	return entries, ctx.Err()
}

// Own lists the snapshots that this directory has taken of this cluster.
func (s Store) Own(ctx context.Context) ([]Entry, error) {
	metadata, err := s.Dir.ReadMetadata()
	if err != nil {
		return nil, err
	}
	entries, err := s.List(ctx)
	cluster := clusterOf(s.Dir)
	return slices.DeleteFunc(entries, func(entry Entry) bool {
		return entry.Error != "" || entry.cluster != cluster || entry.origin != metadata.ID
	}), err
}

// Save writes a snapshot to the store with [Save].
func (s Store) Save(ctx context.Context, options Options) (Saved, error) {
	metadata, err := s.Dir.ReadMetadata()
	if err != nil {
		return Saved{}, err
	}
	name := fmt.Sprintf("%s-%s-%s%s", time.Now().UTC().Format("20060102T150405.000Z"), options.Reason, metadata.EtcdMember, extension)
	if len(options.Recipients) > 0 {
		name += EncryptedExtension
	}
	return Save(ctx, s.Dir, filepath.Join(s.Path, name), options)
}

// Prune removes this master's oldest scheduled snapshots until keep are left. The file
// latest is always kept, even if the clock has been set back.
func (s Store) Prune(ctx context.Context, keep int, latest string) error {
	entries, err := s.Own(ctx)
	if err != nil {
		return err
	}
	earlier := slices.DeleteFunc(entries, func(entry Entry) bool { return entry.Reason != Scheduled || entry.File == latest })
	var errs []error
	for _, entry := range earlier[:max(0, len(earlier)-(keep-1))] {
		errs = append(errs, os.Remove(entry.File))
	}
	return errors.Join(errs...)
}
