package bundle

import (
	"fmt"
	"path/filepath"

	"github.com/master/master/internal/files/userfile"
)

// Builder collects files that refer to each other by their paths in Dir.
type Builder struct {
	Dir   string
	Files Files
	// copies maps the source path of each copied file to its path in Dir.
	copies map[string]string
}

// NewBuilder returns a builder for files that will be in the absolute path dir.
func NewBuilder(dir string) *Builder {
	return &Builder{Dir: dir, Files: Files{}, copies: map[string]string{}}
}

// Add adds a file and returns its path. If the name is taken, it is prefixed with a number.
func (b *Builder) Add(name string, content []byte) (path string) {
	free := name
	for i := 2; b.Files[free] != nil; i++ {
		free = fmt.Sprintf("%d-%s", i, name)
	}
	b.Files[free] = append([]byte{}, content...)
	return filepath.Join(b.Dir, free)
}

// Copy adds a copy of a local file, at most once, and returns the path of the copy.
func (b *Builder) Copy(source string) (path string, err error) {
	if b.copies[source] == "" {
		content, err := userfile.ReadInput(source)
		if err != nil {
			return "", err
		}
		b.copies[source] = b.Add("copy-of-"+filepath.Base(source), content)
	}
	return b.copies[source], nil
}
