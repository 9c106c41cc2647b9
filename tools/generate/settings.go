package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

// setting is a key of the configuration file.
type setting struct {
	key, doc string
	// defaultValue is the key's default, and also gives its type.
	defaultValue reflect.Value
	// below are the keys of a section, or of each item of a list of sections.
	below []setting
}

// comments holds doc comments by "Type" and by "Type.Field".
type comments map[string]string

func describeConfig(root string) ([]setting, error) {
	paths, _ := filepath.Glob(filepath.Join(root, "pkg", "config", "*.go")) // the pattern is valid
	docs := comments{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for node := range ast.Preorder(file) {
			if declaration, ok := node.(*ast.GenDecl); ok && declaration.Tok == token.TYPE {
				docs.add(declaration.Doc, declaration.Specs[0].(*ast.TypeSpec))
			}
		}
	}
	return docs.describe(reflect.ValueOf(*config.Default())), nil
}

func (c comments) add(doc *ast.CommentGroup, spec *ast.TypeSpec) {
	c[spec.Name.Name] = doc.Text()
	if structure, ok := spec.Type.(*ast.StructType); ok {
		for _, field := range structure.Fields.List {
			for _, name := range field.Names {
				c[spec.Name.Name+"."+name.Name] = field.Doc.Text()
			}
		}
	}
}

func (c comments) describe(section reflect.Value) (settings []setting) {
	for field, defaultValue := range section.Fields() {
		if field.Anonymous {
			settings = append(settings, c.describe(defaultValue)...)
		}
		s := setting{key: userfile.Key(field, "yaml"), doc: c[section.Type().Name()+"."+field.Name], defaultValue: defaultValue}
		if s.key == "" {
			continue
		}
		if s.doc == "" {
			s.doc = c[field.Type.Name()]
		}
		s.doc = inFileTerms(s.doc, field, section.Type())
		switch inner := field.Type; {
		case inner.Kind() == reflect.Struct:
			s.below = c.describe(defaultValue)
		case (inner.Kind() == reflect.Slice || inner.Kind() == reflect.Pointer) && inner.Elem().Kind() == reflect.Struct && inner != reflect.TypeFor[config.Args]():
			s.below = c.describe(reflect.Zero(inner.Elem()))
		}
		settings = append(settings, s)
	}
	return settings
}

var word = regexp.MustCompile(`\w+`)

// inFileTerms replaces the Go names of a field and its neighbours by their keys.
func inFileTerms(doc string, own reflect.StructField, section reflect.Type) string {
	subject, rest, _ := strings.Cut(strings.Join(strings.Fields(doc), " "), " ")
	if subject == own.Name || subject == own.Type.Name() {
		subject = "`" + userfile.Key(own, "yaml") + "`"
	}
	return strings.TrimSpace(subject + " " + word.ReplaceAllStringFunc(rest, func(name string) string {
		if neighbour, found := section.FieldByName(name); found && userfile.Key(neighbour, "yaml") != "" {
			return "`" + userfile.Key(neighbour, "yaml") + "`"
		}
		return name
	}))
}
