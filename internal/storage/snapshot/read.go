package snapshot

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/master/master/internal/files/agefile"
	"github.com/master/master/internal/files/descriptors"
)

// maxDatabase is far above the largest quota that etcd supports.
const maxDatabase = 128 << 30

// archiveReader reads an archive, treating its contents as untrusted.
type archiveReader struct {
	path     string
	file     *os.File
	unzipped io.Reader
	entries  *tar.Reader
	manifest Manifest

	seen       map[string]bool
	smallTotal int64
	sums       bytes.Buffer
}

// openArchive reads as far as the manifest. Only an encrypted file needs the identities.
func openArchive(ctx context.Context, path string, identities agefile.Identities) (*archiveReader, error) {
	// Check the file type first. Opening a pipe would block, and a pipe cannot be read twice.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; name a file written by `master snapshot save`", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r := &archiveReader{path: path, file: file, seen: map[string]bool{}}
	if err := r.readManifest(ctx, identities); err != nil {
		file.Close()
		return nil, err
	}
	return r, nil
}

func (r *archiveReader) close() { r.file.Close() }

// describe returns a snapshot's manifest, or the summary of an encrypted one.
func describe(ctx context.Context, path string) (manifest Manifest, encrypted bool, err error) {
	r, err := openArchive(ctx, path, nil)
	if locked, ok := errors.AsType[*lockedError](err); ok && locked.summary.Format > 0 {
		return locked.summary, true, nil
	} else if err != nil {
		return Manifest{}, ok, err
	}
	r.close()
	return r.manifest, false, nil
}

func (r *archiveReader) readManifest(ctx context.Context, identities agefile.Identities) error {
	archive, err := r.decrypted(cancellable{ctx, r.file}, identities)
	if err != nil {
		return err
	}
	foreign := fmt.Errorf("%s is damaged or is not a snapshot; name a file written by `master snapshot save`", r.path)
	if r.unzipped, err = gzip.NewReader(archive); err != nil {
		return foreign
	}
	r.entries = tar.NewReader(r.unzipped)
	var text bytes.Buffer
	if header, err := r.next(); err != nil || header.Name != manifestName || r.consume(header, &text) != nil {
		return foreign
	}
	if json.Unmarshal(text.Bytes(), &r.manifest) != nil || r.manifest.Format < 1 {
		return foreign
	}
	if r.manifest.Format > format {
		return fmt.Errorf("%s has snapshot format %d and this master reads up to %d; use the newer master that wrote it", r.path, r.manifest.Format, format)
	}
	if len(validation.IsDNS1123Subdomain(r.manifest.Member)) > 0 {
		return foreign
	}
	for _, name := range r.manifest.Files {
		if !isPlainName(name) || !strings.HasPrefix(name, filesPrefix) {
			return foreign
		}
	}
	return nil
}

func (r *archiveReader) damaged(cause error) error {
	if errors.Is(cause, context.Canceled) || descriptors.Exhausted(cause) {
		return cause
	}
	return fmt.Errorf("%s is damaged (%w); use another snapshot", r.path, cause)
}

// isPlainName allows a relative path that stays below its root.
func isPlainName(name string) bool {
	return fs.ValidPath(name) && !strings.ContainsFunc(name, unicode.IsControl)
}

// next returns the following entry, if it is one that a snapshot may have.
func (r *archiveReader) next() (*tar.Header, error) {
	header, err := r.entries.Next()
	if err != nil {
		return nil, err
	}
	name, limit := header.Name, int64(maxDatabase)
	if name != databaseName {
		limit = min(maxSmallFile, maxSmallTotal-r.smallTotal)
		r.smallTotal += header.Size
	}
	known := name == manifestName || name == databaseName || name == configName || name == sumsName ||
		strings.HasPrefix(name, pkiPrefix) || strings.HasPrefix(name, filesPrefix)
	switch {
	case !known || !isPlainName(name) || header.Typeflag != tar.TypeReg || r.seen[name]:
		return nil, fmt.Errorf("it has an entry that no snapshot has: %.100q", name)
	case header.Size > limit || len(r.seen) >= maxEntries:
		return nil, fmt.Errorf("it is larger than any snapshot at %.100q", name)
	}
	r.seen[name] = true
	return header, nil
}

func (r *archiveReader) consume(header *tar.Header, out io.Writer) error {
	digest := sha256.New()
	_, err := io.Copy(io.MultiWriter(out, digest), r.entries)
	r.sums.WriteString(sumLine(digest.Sum(nil), header.Name))
	return err
}

// readRest hands each entry to visit, which must pass a writer to copyTo, and
// then checks them all.
func (r *archiveReader) readRest(visit func(header *tar.Header, copyTo func(io.Writer) error) error) error {
	for {
		header, err := r.next()
		if errors.Is(err, io.EOF) {
			return r.damaged(errors.New("its checksums are missing"))
		} else if err != nil {
			return r.damaged(err)
		}
		if header.Name == sumsName {
			return r.finish()
		}
		err = visit(header, func(out io.Writer) error {
			err := r.consume(header, out)
			if _, isDisk := errors.AsType[*fs.PathError](err); err != nil && !isDisk {
				return r.damaged(err)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
}

func (r *archiveReader) finish() error {
	recorded, err := io.ReadAll(r.entries)
	if err != nil {
		return r.damaged(err)
	}
	if !bytes.Equal(recorded, r.sums.Bytes()) {
		return r.damaged(errors.New("its contents do not match its checksums"))
	}
	if !r.seen[databaseName] {
		return r.damaged(errors.New("it has no datastore"))
	}
	if _, err := r.entries.Next(); !errors.Is(err, io.EOF) {
		return r.damaged(errors.New("it does not end after its checksums"))
	}
	// gzip compares its own checksum at the very end, after any padding of tar's.
	const maxPadding = 1 << 20
	if _, err := io.CopyN(io.Discard, r.unzipped, maxPadding); !errors.Is(err, io.EOF) {
		return r.damaged(errors.New("its end is cut off or altered"))
	}
	return nil
}

// Verify reads a snapshot to its end, and writes nothing.
func Verify(ctx context.Context, path string, identities agefile.Identities) (Manifest, error) {
	r, err := openArchive(ctx, path, identities)
	if err != nil {
		return Manifest{}, err
	}
	defer r.close()
	return r.manifest, r.readRest(func(_ *tar.Header, copyTo func(io.Writer) error) error { return copyTo(io.Discard) })
}
