package hosts

import (
	"archive/tar"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
)

// Image is a container image: a few files on top of a layer that all images
// share. That layer is a small Debian with bash, busybox, curl, dig, ip,
// iptables, nc and nginx, so dynamically linked programs work.
type Image struct {
	// Name has a registry and a tag, as in docker.io/library/busybox:latest.
	Name string

	// Files maps paths in the image to files or directories on this machine.
	Files map[string]string
	// Texts maps paths in the image to contents. The files are executable.
	Texts map[string]string
	// Links maps paths in the image to the targets of symbolic links.
	Links map[string]string

	Entrypoint, Cmd  []string
	User, WorkingDir string
}

func (i Image) writeLayer(to io.Writer) error {
	layer := tar.NewWriter(to)
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(i.Files)) {
		errs = append(errs, addTree(layer, name, i.Files[name]))
	}
	for _, name := range slices.Sorted(maps.Keys(i.Texts)) {
		errs = append(errs, layer.WriteHeader(&tar.Header{Name: "." + name, Mode: 0o755, Size: int64(len(i.Texts[name]))}))
		_, err := io.WriteString(layer, i.Texts[name])
		errs = append(errs, err)
	}
	for _, name := range slices.Sorted(maps.Keys(i.Links)) {
		errs = append(errs, layer.WriteHeader(&tar.Header{Name: "." + name, Typeflag: tar.TypeSymlink, Linkname: i.Links[name]}))
	}
	return errors.Join(append(errs, layer.Close())...)
}

// addTree adds a file, or all the files below a directory. Any user may run them.
func addTree(layer *tar.Writer, name, source string) error {
	return filepath.WalkDir(source, func(found string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file, err := os.Open(found)
		if err != nil {
			return err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return err
		}
		below, err := filepath.Rel(source, found)
		if err != nil {
			return err
		}
		header := &tar.Header{Name: "." + path.Join(name, below), Mode: 0o755, Size: info.Size()}
		if info.Mode()&fs.ModeSetuid != 0 {
			header.Mode = 0o4755
		}
		if err := layer.WriteHeader(header); err != nil {
			return err
		}
		_, err = io.Copy(layer, file)
		return err
	})
}
