package addons

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/master/master/internal/files/kustomization"
	"github.com/master/master/internal/files/userfile"
)

// Limits on a folder. The number of objects keeps the Record within a ConfigMap.
const (
	maxObjects     = 2000
	maxEntries     = 10_000
	maxFolderDepth = 8
	maxFolderBytes = 64 << 20
)

var buildLimits = kustomization.Limits{Bytes: maxFolderBytes, Files: maxEntries, Objects: maxObjects}

// listing is the result of scanning a folder. A scan reads no file unless a kustomization
// has changed, so it is cheap to repeat.
type listing struct {
	// paths are the manifests, in the order of their names.
	paths []string
	// kustomizations are the outermost folders that have a kustomization file.
	kustomizations []string
	// built holds their objects, once build has been called.
	built    []kustomization.Output
	mistakes []error
	// maybeIncomplete is set when the folder has no manifest or has an empty one,
	// which suggests a missing mount or a full disk.
	maybeIncomplete bool
	// stamp changes whenever another field or a file's content changes.
	stamp string
}

// scan lists the manifests under folder, following links and passing over
// hidden names. It fails only for a problem with the folder as a whole.
func scan(folder string) (listing, error) {
	if folder == "" {
		return listing{}, nil
	}
	files, err := userfile.WithinTimeout(folder, func() (listing, error) { return new(scanner).scan(folder) })
	if err == nil && len(files.kustomizations) > 0 {
		files.stamp = digest(append(kustomization.Stamps(files.kustomizations, buildLimits), files.stamp)...)
	}
	return files, err
}

func (s *scanner) scan(folder string) (listing, error) {
	if err := s.walk(folder, 0); err != nil {
		return listing{}, fmt.Errorf("cannot read the folder of manifests: %w", err)
	}
	if s.entries > maxEntries || s.bytes > maxFolderBytes {
		return listing{}, fmt.Errorf("%s has more than %d entries or %d MiB of manifests; is it the right folder?", folder, maxEntries, maxFolderBytes>>20)
	}
	s.maybeIncomplete = s.maybeIncomplete || len(s.paths)+len(s.kustomizations) == 0
	s.stamp = digest(append(s.stamps, fmt.Sprint(s.mistakes))...)
	return s.listing, nil
}

// build returns the listing with the objects and the mistakes of its kustomizations.
func (l listing) build(ctx context.Context) listing {
	result := kustomization.Build(ctx, l.kustomizations, buildLimits)
	l.built, l.mistakes, l.maybeIncomplete = result.Outputs, slices.Concat(l.mistakes, result.Mistakes), l.maybeIncomplete || result.MaybeIncomplete
	return l
}

type scanner struct {
	listing
	stamps  []string
	entries int
	bytes   int64
}

func (s *scanner) walk(dir string, depth int) error {
	if depth > maxFolderDepth {
		return fmt.Errorf("%s is more than %d folders deep; look for a loop of links", dir, maxFolderDepth)
	}
	// The trailing slash makes the call fail on anything but a directory. Opening a
	// named pipe would block.
	entries, err := os.ReadDir(dir + string(filepath.Separator))
	// The kustomization decides which of the files below it are used.
	if slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return kustomization.IsFileName(entry.Name()) }) {
		s.kustomizations = append(s.kustomizations, dir)
		return err
	}
	for _, entry := range entries {
		if s.entries++; s.entries > maxEntries {
			break
		}
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		if err := s.visit(filepath.Join(dir, entry.Name()), depth); err != nil {
			s.mistakes = append(s.mistakes, err)
		}
	}
	return err
}

func (s *scanner) visit(path string, depth int) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return s.walk(path, depth+1)
	case !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
		return nil
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a regular file", path)
	}
	s.paths, s.stamps = append(s.paths, path), append(s.stamps, path, userfile.Stamp(info))
	s.bytes += info.Size()
	s.maybeIncomplete = s.maybeIncomplete || info.Size() == 0
	return nil
}

func digest(parts ...string) string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", parts)))
}
