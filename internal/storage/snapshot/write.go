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
	"maps"
	"os"
	"slices"
)

// writeArchive writes the manifest, the database in a file, and small files by name.
func writeArchive(ctx context.Context, out io.Writer, manifest Manifest, database *os.File, small map[string][]byte) error {
	compressor, err := gzip.NewWriterLevel(out, gzip.BestSpeed)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(compressor)
	var sums bytes.Buffer
	add := func(name string, size int64, content io.Reader) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: manifest.Created}); err != nil {
			return err
		}
		digest := sha256.New()
		_, err := io.Copy(io.MultiWriter(archive, digest), cancellable{ctx, content})
		sums.WriteString(sumLine(digest.Sum(nil), name))
		return err
	}
	addBytes := func(name string, data []byte) error { return add(name, int64(len(data)), bytes.NewReader(data)) }

	description, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	info, err := database.Stat()
	if err != nil {
		return err
	}
	if err := addBytes(manifestName, description); err != nil {
		return err
	}
	if err := add(databaseName, info.Size(), io.NewSectionReader(database, 0, info.Size())); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(small)) {
		if err := addBytes(name, small[name]); err != nil {
			return err
		}
	}
	if err := addBytes(sumsName, bytes.Clone(sums.Bytes())); err != nil {
		return err
	}
	return errors.Join(archive.Close(), compressor.Close())
}

// sumLine is a line that `sha256sum --check` reads.
func sumLine(digest []byte, name string) string { return fmt.Sprintf("%x  %s\n", digest, name) }

// cancellable is a reader that fails once ctx has ended.
type cancellable struct {
	ctx context.Context
	io.Reader
}

func (c cancellable) Read(buffer []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.Reader.Read(buffer)
}
