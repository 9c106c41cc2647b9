package e2e

import (
	"bytes"
	"encoding/json"
	"flag"
	"go/ast"
	"go/parser"
	"go/printer"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/master/master/test/harness"
)

var addPromises = flag.Bool("add-promises", false, "add what is new to the records in testdata")

// Everything that a release has offered must keep working, so the record only grows.
func TestPromisesAreKept(t *testing.T) {
	t.Parallel()
	compareRecord(t, "testdata/promises.txt", slices.Concat(exportedAPI(t), commandLine(t, harness.New(t)), configFields(t)))
	compareRecord(t, routesRecord, routes(t))
	compareRecord(t, metricsRecord, metricFamilies(t))
}

func readRecord(t *testing.T, record string) sets.Set[string] {
	text, err := os.ReadFile(record)
	harness.Must(t, err)
	return sets.New(strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })...)
}

func compareRecord(t *testing.T, record string, lines []string) {
	promised, offered := readRecord(t, record), sets.New(lines...)
	for _, line := range sets.List(promised.Difference(offered)) {
		t.Errorf("gone or changed: %s", line)
	}
	if *addPromises {
		harness.Must(t, os.WriteFile(record, []byte(strings.Join(sets.List(promised.Union(offered)), "\n")+"\n"), 0o644))
		return
	}
	for _, line := range sets.List(offered.Difference(promised)) {
		t.Errorf("new, and to be kept for good; if that is meant, run make promises: %s", line)
	}
}

// commandLine lists a command's flags and subcommands, from their help.
func commandLine(t *testing.T, m *harness.Master, command ...string) (lines []string) {
	name := strings.Join(append([]string{"command master"}, command...), " ")
	if lines = []string{name}; slices.Contains(command, "kubectl") || slices.Contains(command, "completion") || slices.Contains(command, "help") {
		return lines
	}
	help := m.CLI(append(slices.Clone(command), "--help")...)
	if !strings.Contains(help, "\nExamples:\n") {
		t.Errorf("the help of %s has no example", name)
	}
	_, flags, _ := strings.Cut(help, "\nFlags:\n")
	flags, _, _ = strings.Cut(flags, "\n\n")
	for _, match := range regexp.MustCompile(`(?m)^ {2,6}((?:-\w, )?--[\w-]+)`).FindAllStringSubmatch(flags, -1) {
		lines = append(lines, name+" "+match[1])
	}
	_, subcommands, _ := strings.Cut(help, "\nAvailable Commands:\n")
	subcommands, _, _ = strings.Cut(subcommands, "\n\n")
	for row := range strings.Lines(subcommands) {
		lines = append(lines, commandLine(t, m, append(slices.Clone(command), strings.Fields(row)[0])...)...)
	}
	return lines
}

type schemaNode struct {
	Properties map[string]schemaNode
	Items      *schemaNode
	Type       json.RawMessage
}

func (n schemaNode) fields(path string) (lines []string) {
	if n.Items != nil {
		return n.Items.fields(path + "[]")
	}
	for key, below := range n.Properties {
		lines = append(lines, below.fields(path+"."+key)...)
	}
	if n.Properties == nil {
		lines = []string{strings.TrimSpace("config " + path + " " + string(n.Type))}
	}
	return lines
}

func configFields(t *testing.T) []string {
	text, err := os.ReadFile(filepath.Join(harness.Root(), "deploy", "master.schema.json"))
	harness.Must(t, err)
	var root schemaNode
	harness.Must(t, json.Unmarshal(text, &root))
	return root.fields("")
}

// exportedAPI lists the declarations under pkg/, with a line for each field.
func exportedAPI(t *testing.T) (lines []string) {
	harness.Must(t, fs.WalkDir(os.DirFS(harness.Root()), "pkg", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(harness.Root(), path), nil, 0)
		if err != nil {
			return err
		}
		ast.FileExports(file)
		for _, declaration := range file.Decls {
			for _, line := range declared(declaration) {
				lines = append(lines, "go "+filepath.Dir(path)+": "+line)
			}
		}
		return nil
	}))
	return lines
}

func declared(declaration ast.Decl) (lines []string) {
	if function, ok := declaration.(*ast.FuncDecl); ok {
		if function.Recv != nil && !ast.IsExported(strings.TrimPrefix(source(function.Recv.List[0].Type), "*")) {
			return nil
		}
		function.Body = nil
		return []string{source(function)}
	}
	for _, spec := range declaration.(*ast.GenDecl).Specs {
		switch spec := spec.(type) {
		case *ast.ValueSpec:
			lines = append(lines, spec.Names[0].Name)
		case *ast.TypeSpec:
			structure, ok := spec.Type.(*ast.StructType)
			if !ok {
				lines = append(lines, "type "+source(spec))
				continue
			}
			lines = append(lines, "type "+spec.Name.Name+" struct")
			for _, field := range structure.Fields.List {
				if len(field.Names) == 0 {
					lines = append(lines, spec.Name.Name+" embeds "+source(field.Type))
				}
				for _, name := range field.Names {
					lines = append(lines, spec.Name.Name+"."+name.Name+" "+source(field.Type))
				}
			}
		}
	}
	return lines
}

func source(node ast.Node) string {
	var text bytes.Buffer
	_ = printer.Fprint(&text, token.NewFileSet(), node) // a bytes.Buffer cannot fail
	return strings.Join(strings.Fields(text.String()), " ")
}
