package kustomization

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/kyaml/filesys"

	"github.com/master/master/internal/files/userfile"
)

// copies is the file system that kustomize sees. A build calls only the two methods below.
type copies struct {
	filesys.FileSystem
	places map[string]place
	// content is keyed by real path.
	content map[string][]byte
	// verbatim holds the real paths of the files whose bytes must not be converted.
	verbatim map[string]bool
}

// place is where a path leads.
type place struct {
	resolved string
	isDir    bool
}

func newCopies() copies {
	return copies{filesys.MakeFsInMemory(), map[string]place{}, map[string][]byte{}, map[string]bool{}}
}

func (c copies) CleanedAbs(path string) (dir filesys.ConfirmedDir, file string, err error) {
	switch found, known := c.places[path]; {
	case !known:
		return "", "", fs.ErrNotExist
	case found.isDir:
		return filesys.ConfirmedDir(found.resolved), "", nil
	default:
		return filesys.ConfirmedDir(filepath.Dir(found.resolved)), filepath.Base(found.resolved), nil
	}
}

func (c copies) ReadFile(path string) ([]byte, error) {
	if content, known := c.content[path]; known {
		return content, nil
	}
	return nil, fs.ErrNotExist
}

// readFile copies a file for f, and returns its documents if it is YAML.
func (s *survey) readFile(f *folder, path, resolved string, as role) []userfile.Document {
	if !within(f.dir, resolved) {
		s.fail(f, fmt.Errorf("%s: kustomize reads no file outside the folder, such as %s; move it in, or refer to a folder that has a kustomization", f.file, resolved))
		return nil
	}
	if err := s.limits.check(s.read); err != nil {
		if !f.broken {
			s.fail(f, fmt.Errorf("%s is not read, because what the kustomizations refer to %w", path, err))
		}
		return nil
	}
	content, err := userfile.ReadInput(resolved)
	size := cost{Files: 1, Bytes: len(content)}
	s.read, f.cost = s.read.plus(size), f.cost.plus(size)
	s.hasEmptyFile = s.hasEmptyFile || as == objects && len(content) == 0
	if as != data && err == nil {
		content, err = userfile.ToUTF8(path, content)
	}
	if err != nil {
		s.fail(f, err)
		return nil
	}
	if !s.verbatim[resolved] {
		s.content[resolved], s.verbatim[resolved] = content, as == data
	}
	if as == data || as == variables {
		return nil
	}
	documents := s.parse(f, path, content)
	if as == objects {
		for _, document := range documents {
			s.countObjects(f, path, document)
		}
	}
	return documents
}

func (s *survey) parse(f *folder, origin string, text []byte) []userfile.Document {
	documents, mistakes := s.stream.Parse(origin, text)
	s.fail(f, mistakes...)
	return documents
}

// countObjects also reports a document that is no object, for which kustomize gives no line.
func (s *survey) countObjects(f *folder, path string, document userfile.Document) {
	var object struct {
		Kind     string
		Metadata struct{ Name string }
		Items    []json.RawMessage
	}
	_ = json.Unmarshal(document.JSON, &object) // a field of the wrong type is left empty
	if object.Kind == "" || object.Metadata.Name == "" && !isList(object.Kind) {
		s.fail(f, fmt.Errorf("%s:%d: every object needs kind and metadata.name, each of them text", path, document.Line))
	}
	f.cost.Objects += max(1, len(object.Items))
}

func isList(kind string) bool { return strings.HasSuffix(kind, "List") }

// cost measures what Limits bound.
type cost Limits

// plus stops at a large number, because bases that include each other twice double it at each level.
func (c cost) plus(other cost) cost {
	const most = 1 << 29
	return cost{min(c.Bytes+other.Bytes, most), min(c.Files+other.Files, most), min(c.Objects+other.Objects, most)}
}

func (l Limits) check(c cost) error {
	if c.Bytes > l.Bytes || c.Files > l.Files || c.Objects > l.Objects {
		return fmt.Errorf("passes the limit of %d MiB, %d files or %d objects", l.Bytes>>20, l.Files, l.Objects)
	}
	return nil
}
