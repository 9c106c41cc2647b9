package ties

import (
	"bytes"
	"go/ast"
	"go/parser"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const directive = "//go:linkname "

// directiveForm captures the local name, the target's package and the target's name.
var directiveForm = regexp.MustCompile(`^` + directive + `\s*(\w+)\s+(\S+)\.(\w+)\s*$`)

// link is one go:linkname directive in this module.
type link struct {
	file             goFile
	place            string
	local, pkg, name string
}

// The linker checks neither the name nor the type of a linked variable. With a
// wrong name our variable is a separate one, and with a wrong type a write to it
// corrupts memory.
func TestLinknamesMatchUpstream(t *testing.T) {
	s := newSource(t)
	links := s.links(t)
	if len(links) == 0 {
		t.Fatal("found no go:linkname directive; if the module no longer has one, delete this test")
	}
	var targets []string
	for _, l := range links {
		targets = append(targets, l.pkg)
	}
	s.list(t, targets...)

	for _, l := range links {
		t.Run(l.local, func(t *testing.T) {
			ours, theirs := find(l.local, l.file), find(l.name, s.files(t, l.pkg)...)
			if len(ours) != 1 {
				t.Fatalf("%s: the file does not declare %s", l.place, l.local)
			}
			if len(theirs) != 1 {
				t.Fatalf("%s: %s no longer declares %s; find what replaced it in %s", l.place, l.pkg, l.name, s.packages[l.pkg].Dir)
			}
			if (ours[0].function == nil) != (theirs[0].function == nil) {
				t.Fatalf("%s: one of %s and %s.%s is a function, and the other is a variable", l.place, l.local, l.pkg, l.name)
			}
			if got, want := s.typeOf(t, ours[0]), s.typeOf(t, theirs[0]); got != want {
				t.Errorf("%s: %s has the type %s, but %s.%s has the type %s", l.place, l.local, got, l.pkg, l.name, want)
			}
			if !slices.ContainsFunc(l.file.Imports, func(spec *ast.ImportSpec) bool { return importedPath(spec) == l.pkg }) {
				t.Errorf("%s: the file must import %s, so that the package is in the binary and is initialised first", l.place, l.pkg)
			}
		})
	}
}

// links finds the directives in every Go file of this module, whatever its build tags.
func (s *source) links(t *testing.T) []link {
	var links []link
	err := fs.WalkDir(os.DirFS(moduleRoot), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "testdata" || entry.Name() == "vendor") {
			return fs.SkipDir
		}
		if entry.IsDir() || filepath.Ext(name) != ".go" {
			return nil
		}
		text, err := os.ReadFile(filepath.Join(moduleRoot, name))
		if err != nil || !bytes.Contains(text, []byte(directive)) {
			return err
		}
		file, err := parser.ParseFile(s.positions, name, text, parser.ParseComments|parser.SkipObjectResolution)
		if err == nil {
			links = append(links, s.linksIn(t, goFile{file, filepath.Dir(name)})...)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return links
}

func (s *source) linksIn(t *testing.T, file goFile) []link {
	var links []link
	for _, group := range file.Comments {
		for _, comment := range group.List {
			place := s.positions.Position(comment.Pos()).String()
			if match := directiveForm.FindStringSubmatch(comment.Text); match != nil {
				links = append(links, link{file: file, place: place, local: match[1], pkg: match[2], name: match[3]})
			} else if strings.HasPrefix(comment.Text, directive) {
				t.Errorf("%s: this test handles only directives of the form LOCAL PACKAGE.NAME", place)
			}
		}
	}
	return links
}
