package ties

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

const moduleRoot = "../../.."

// source finds and parses packages at the versions that go.mod selects.
type source struct {
	positions *token.FileSet
	packages  map[string]*goPackage
}

// goPackage is a package as `go list` describes it.
type goPackage struct {
	ImportPath, Name, Dir string
	GoFiles               []string
	Module                struct{ Version string }
	Error                 *struct{ Err string }

	parsed []goFile
}

// goFile is a parsed file and the import path of its package.
type goFile struct {
	*ast.File
	pkg string
}

// declaration is a top-level function, or one name of a top-level variable declaration.
type declaration struct {
	file     goFile
	function *ast.FuncDecl
	variable *ast.ValueSpec
	// index is the position of the name in variable.Names.
	index int
}

func newSource(t *testing.T) *source {
	// The go command reuses a test's result until a file that the test opened
	// changes. Without this read, an upgrade would get the result from before it.
	if _, err := os.ReadFile(filepath.Join(moduleRoot, "go.mod")); err != nil {
		t.Fatal(err)
	}
	return &source{positions: token.NewFileSet(), packages: map[string]*goPackage{}}
}

// list looks up the packages that are not yet known, with one run of `go list`.
func (s *source) list(t *testing.T, paths ...string) {
	t.Helper()
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return s.packages[path] != nil })
	if len(paths) == 0 {
		return
	}
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), "go", append([]string{"list", "-e", "-find", "-json=ImportPath,Name,Dir,GoFiles,Module,Error"}, paths...)...)
	command.Dir, command.Stderr = moduleRoot, &stderr
	output, err := command.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		listed := &goPackage{}
		if err := decoder.Decode(listed); err != nil {
			t.Fatal(err)
		}
		s.packages[listed.ImportPath] = listed
	}
}

// files parses a package without its comments. A missing package has no files.
func (s *source) files(t *testing.T, path string) []goFile {
	t.Helper()
	s.list(t, path)
	pkg := s.packages[path]
	if pkg.Error != nil {
		t.Errorf("go list cannot find %s: %s", path, pkg.Error.Err)
		return nil
	}
	for _, name := range pkg.GoFiles[len(pkg.parsed):] {
		file, err := parser.ParseFile(s.positions, filepath.Join(pkg.Dir, name), nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		pkg.parsed = append(pkg.parsed, goFile{file, path})
	}
	return pkg.parsed
}

// find returns the declarations of a name. The name of a method is Type.Method.
// Only init can have more than one declaration.
func find(name string, files ...goFile) []declaration {
	var found []declaration
	for _, file := range files {
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				if functionName(decl) == name {
					found = append(found, declaration{file: file, function: decl})
				}
			case *ast.GenDecl:
				if decl.Tok != token.VAR {
					continue
				}
				for _, spec := range decl.Specs {
					variable := spec.(*ast.ValueSpec)
					if i := slices.IndexFunc(variable.Names, func(n *ast.Ident) bool { return n.Name == name }); i >= 0 {
						found = append(found, declaration{file: file, variable: variable, index: i})
					}
				}
			}
		}
	}
	return found
}

func functionName(function *ast.FuncDecl) string {
	if function.Recv != nil {
		for node := range ast.Preorder(function.Recv.List[0].Type) {
			if receiver, ok := node.(*ast.Ident); ok {
				return receiver.Name + "." + function.Name.Name
			}
		}
	}
	return function.Name.Name
}

func (d declaration) node() ast.Node {
	if d.function != nil {
		return d.function
	}
	return d.variable
}
