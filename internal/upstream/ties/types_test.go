package ties

import (
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// typeOf spells the type of a declaration with import paths in place of package
// names, so that types from two files can be compared.
func (s *source) typeOf(t *testing.T, d declaration) string {
	if d.function != nil {
		return s.spell(t, d.file, d.function.Type)
	}
	if d.variable.Type != nil {
		return s.spell(t, d.file, d.variable.Type)
	}
	if len(d.variable.Values) == len(d.variable.Names) {
		switch value := d.variable.Values[d.index].(type) {
		case *ast.BasicLit:
			return map[token.Token]string{token.STRING: "string", token.INT: "int", token.FLOAT: "float64", token.CHAR: "rune"}[value.Kind]
		case *ast.CompositeLit:
			return s.spell(t, d.file, value.Type)
		case *ast.FuncLit:
			return s.spell(t, d.file, value.Type)
		case *ast.CallExpr:
			if called := s.callee(t, d.file, value); len(called) == 1 && called[0].function != nil {
				return s.spellFields(t, called[0].file, called[0].function.Type.Results)
			}
		}
	}
	t.Fatalf("%s: typeOf cannot infer the type of this variable; add a case for its initial value", s.positions.Position(d.variable.Pos()))
	return ""
}

func (s *source) callee(t *testing.T, file goFile, call *ast.CallExpr) []declaration {
	switch function := call.Fun.(type) {
	case *ast.Ident:
		return find(function.Name, s.files(t, file.pkg)...)
	case *ast.SelectorExpr:
		return find(function.Sel.Name, s.files(t, s.importPath(t, file, types.ExprString(function.X)))...)
	}
	return nil
}

func (s *source) spell(t *testing.T, file goFile, expr ast.Expr) string {
	switch expr := expr.(type) {
	case *ast.Ident:
		if types.Universe.Lookup(expr.Name) != nil {
			return expr.Name
		}
		return file.pkg + "." + expr.Name
	case *ast.SelectorExpr:
		return s.importPath(t, file, types.ExprString(expr.X)) + "." + expr.Sel.Name
	case *ast.StarExpr:
		return "*" + s.spell(t, file, expr.X)
	case *ast.Ellipsis:
		return "..." + s.spell(t, file, expr.Elt)
	case *ast.ArrayType:
		if expr.Len == nil {
			return "[]" + s.spell(t, file, expr.Elt)
		}
	case *ast.MapType:
		return "map[" + s.spell(t, file, expr.Key) + "]" + s.spell(t, file, expr.Value)
	case *ast.IndexExpr:
		return s.spell(t, file, expr.X) + "[" + s.spell(t, file, expr.Index) + "]"
	case *ast.FuncType:
		return "func(" + s.spellFields(t, file, expr.Params) + ") (" + s.spellFields(t, file, expr.Results) + ")"
	}
	t.Fatalf("%s: spell does not handle the type %s; add a case for it", s.positions.Position(expr.Pos()), types.ExprString(expr))
	return ""
}

func (s *source) spellFields(t *testing.T, file goFile, fields *ast.FieldList) string {
	if fields == nil {
		return ""
	}
	var spelled []string
	for _, field := range fields.List {
		spelled = append(spelled, slices.Repeat([]string{s.spell(t, file, field.Type)}, max(1, len(field.Names)))...)
	}
	return strings.Join(spelled, ", ")
}

// importPath returns the path of the package that a file knows by this name.
func (s *source) importPath(t *testing.T, file goFile, name string) string {
	var unaliased []string
	for _, spec := range file.Imports {
		if spec.Name == nil {
			unaliased = append(unaliased, importedPath(spec))
		} else if spec.Name.Name == name {
			return importedPath(spec)
		}
	}
	// A package is nearly always named after its folder. Trying that package first
	// avoids most runs of `go list`.
	likely := slices.DeleteFunc(slices.Clone(unaliased), func(imported string) bool { return path.Base(imported) != name })
	for _, candidates := range [][]string{likely, unaliased} {
		s.list(t, candidates...)
		for _, imported := range candidates {
			if s.packages[imported].Name == name {
				return imported
			}
		}
	}
	t.Fatalf("%s imports no package named %s", s.positions.Position(file.Pos()).Filename, name)
	return ""
}

func importedPath(spec *ast.ImportSpec) string {
	imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked the literal.
	return imported
}
