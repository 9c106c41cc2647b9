package config

import (
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/telemetry/redact/userinfo"
)

// decoder fills a struct from YAML nodes. The library's own decoding would lose
// what we need: the line of each value, and scalars as they were typed.
type decoder struct {
	file    string
	dir     string
	origins map[string]string
	errs    []error
}

func (d *decoder) at(node *yaml.Node) string { return fmt.Sprintf("%s:%d", d.file, node.Line) }

func (d *decoder) fail(node *yaml.Node, path, problem string) {
	if path != "" {
		problem = path + ": " + problem
	}
	d.errs = append(d.errs, fmt.Errorf("%s: %s", d.at(node), userinfo.Hide(problem)))
}

func (d *decoder) expect(node *yaml.Node, kind yaml.Kind, path, want string) bool {
	if node.Kind != kind {
		d.fail(node, path, "want "+want)
	}
	return node.Kind == kind
}

func (d *decoder) decode(node *yaml.Node, out reflect.Value, path string) {
	node = resolveAlias(node)
	if isNull(node) {
		return
	}
	d.origins[path] = d.at(node)
	switch {
	case out.Type() == reflect.TypeFor[Args]():
		out.Set(reflect.ValueOf(d.args(node, path)))
	case out.Kind() == reflect.Pointer:
		out.Set(reflect.New(out.Type().Elem()))
		d.decode(node, out.Elem(), path)
	case out.Kind() == reflect.Struct:
		d.structure(node, out, path)
	case out.Kind() == reflect.Map:
		out.Set(reflect.MakeMap(out.Type()))
		for _, entry := range d.entries(node, path) {
			value := reflect.New(out.Type().Elem()).Elem()
			d.decode(entry.value, value, joinPath(path, entry.key.Value))
			out.SetMapIndex(reflect.ValueOf(entry.key.Value), value)
		}
	case out.Kind() == reflect.Slice:
		if d.expect(node, yaml.SequenceNode, path, "a list, such as [a, b]") {
			out.Set(reflect.MakeSlice(out.Type(), len(node.Content), len(node.Content)))
			for i, item := range node.Content {
				d.decode(item, out.Index(i), fmt.Sprintf("%s[%d]", path, i))
			}
		}
	case d.expect(node, yaml.ScalarNode, path, "a single value"):
		d.scalar(node, out, path)
	}
}

func (d *decoder) structure(node *yaml.Node, out reflect.Value, path string) {
	fields := userfile.Fields(out.Type(), "yaml")
	for _, entry := range d.entries(node, path) {
		name := entry.key.Value
		field, known := fields[name]
		if !known {
			d.fail(entry.key, path, fmt.Sprintf("unknown key %q%s", name, suggest.Among(name, slices.Sorted(maps.Keys(fields)))))
			continue
		}
		d.decode(entry.value, out.FieldByIndex(field.Index), joinPath(path, name))
	}
}

func (d *decoder) scalar(node *yaml.Node, out reflect.Value, path string) {
	switch {
	case out.Type() == reflect.TypeFor[time.Duration]():
		duration, err := time.ParseDuration(node.Value)
		if err != nil {
			d.fail(node, path, fmt.Sprintf("want a duration with a unit, such as 15s, not %q", node.Value))
			return
		}
		out.SetInt(int64(duration))
	case out.CanInt():
		// YAML would read 06443 as octal, and cut 1.5 short.
		number, err := strconv.ParseInt(node.Value, 10, out.Type().Bits())
		if err != nil {
			d.fail(node, path, fmt.Sprintf("want a whole number, not %q", node.Value))
			return
		}
		out.SetInt(number)
	case out.Type() == reflect.TypeFor[Path]() && node.Value != "" && !filepath.IsAbs(node.Value):
		out.SetString(filepath.Join(d.dir, node.Value))
	case out.Kind() == reflect.String:
		out.SetString(node.Value)
	default:
		// The tag and quotes are dropped, so that "500" decodes as a number.
		plain := yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}
		if isNull(&plain) || plain.Decode(out.Addr().Interface()) != nil {
			d.fail(node, path, fmt.Sprintf("want %s, not %q", describe(out), node.Value))
		}
	}
}

func describe(value reflect.Value) string {
	if value.Kind() == reflect.Bool {
		return "true or false"
	}
	return "a number"
}

type entry struct{ key, value *yaml.Node }

// entries lists a mapping in order, with `<<` merges expanded beneath its own keys.
func (d *decoder) entries(node *yaml.Node, path string) []entry {
	if !d.expect(node, yaml.MappingNode, path, "keys and values") {
		return nil
	}
	var own, merged []entry
	seen := map[string]int{}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := resolveAlias(pair[0]), resolveAlias(pair[1])
		if key.Tag == "!!merge" {
			for _, source := range itemsOf(value) {
				merged = append(merged, d.entries(resolveAlias(source), path)...)
			}
		} else if first, repeated := seen[key.Value]; repeated {
			d.fail(key, path, fmt.Sprintf("key %q is repeated from line %d; keep one", key.Value, first))
		} else {
			seen[key.Value] = key.Line
			own = append(own, entry{key, value})
		}
	}
	var inherited []entry
	for _, candidate := range merged {
		if _, overridden := seen[candidate.key.Value]; !overridden {
			seen[candidate.key.Value] = candidate.key.Line
			inherited = append(inherited, candidate)
		}
	}
	return append(inherited, own...)
}

// itemsOf treats a single value as a list of one.
func itemsOf(node *yaml.Node) []*yaml.Node {
	if node.Kind == yaml.SequenceNode {
		return node.Content
	}
	return []*yaml.Node{node}
}

func resolveAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }
