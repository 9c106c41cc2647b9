package userfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/suggest"
)

// Shape describes another project's file format, whose own decoder reports no line
// numbers and stops at the first error.
type Shape struct {
	APIVersion, Kind string
	// Type has the format's JSON tags.
	Type reflect.Type
	// ArgsOf returns the type of the args beside a plugin's name, or nil for any.
	ArgsOf func(plugin string) reflect.Type
}

// Read reports every unknown key and wrong type in a file, each with its line.
// It returns the document as JSON, or nil for a file with nothing in it.
func (s Shape) Read(path string) ([]byte, error) {
	root, err := ReadDocument(path)
	if err != nil || root == nil {
		return nil, err
	}
	if err := CheckKeys(root, path); err != nil {
		return nil, err
	}
	if header := Children(root); header["apiVersion"].Value != s.APIVersion || header["kind"].Value != s.Kind {
		return nil, fmt.Errorf("%s must have apiVersion: %s and kind: %s", path, s.APIVersion, s.Kind)
	}
	c := checker{Shape: s, path: path}
	if c.check(root, s.Type, s.Kind); len(c.errs) > 0 {
		return nil, abridge.Join(c.errs)
	}
	return documentJSON(root, path)
}

// ReadJSON returns a file's one document as JSON, or nil if it has none.
func ReadJSON(path string) ([]byte, error) {
	root, err := ReadDocument(path)
	if err != nil || root == nil {
		return nil, err
	}
	return documentJSON(root, path)
}

func documentJSON(root *yaml.Node, path string) ([]byte, error) {
	data, err := toJSON(root)
	if err != nil {
		return nil, fmt.Errorf("%s has a key or value that JSON cannot hold; is it an unfilled {{ template }}?", path)
	}
	return data, nil
}

// toJSON converts node by Kubernetes' YAML rules, under which `yes` is true.
func toJSON(node *yaml.Node) ([]byte, error) {
	text, err := yaml.Marshal(node)
	if err != nil {
		return nil, err
	}
	return kubeyaml.YAMLToJSON(text)
}

type checker struct {
	Shape
	path string
	errs []error
}

func (c *checker) fail(line int, problem string) {
	c.errs = append(c.errs, fmt.Errorf("%s:%d: %s", c.path, line, problem))
}

func (c *checker) check(node *yaml.Node, want reflect.Type, name string) {
	node = cmp.Or(node.Alias, node)
	if want == nil || node.ShortTag() == "!!null" {
		return
	}
	_, decodesItself := reflect.New(want).Interface().(json.Unmarshaler)
	switch {
	case want.Kind() == reflect.Pointer:
		c.check(node, want.Elem(), name)
	case node.Kind == yaml.ScalarNode:
		if data, err := toJSON(node); err != nil || json.Unmarshal(data, reflect.New(want).Interface()) != nil {
			c.fail(node.Line, name+": want "+describe(want)+quoteHint(node, want))
		}
	case decodesItself:
	case node.Kind == yaml.SequenceNode && want.Kind() == reflect.Slice:
		for _, item := range node.Content {
			c.check(item, want.Elem(), name)
		}
	case node.Kind == yaml.MappingNode && (want.Kind() == reflect.Struct || want.Kind() == reflect.Map):
		c.checkMapping(node, want)
	default:
		c.fail(node.Line, name+": want "+describe(want))
	}
}

func (c *checker) checkMapping(node *yaml.Node, want reflect.Type) {
	known, given := Fields(want, "json"), Children(node)
	if _, found := known["args"]; found {
		known["args"] = reflect.StructField{Type: c.ArgsOf(given["name"].Value)}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		field, found := known[key.Value]
		switch {
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			c.check(value, reflect.SliceOf(want), key.Value)
		case key.Tag == "!!merge":
			c.check(value, want, key.Value)
		case want.Kind() == reflect.Map:
			c.check(value, want.Elem(), key.Value)
		case found:
			c.check(value, field.Type, key.Value)
		default:
			c.fail(key.Line, fmt.Sprintf("the key %q is unknown or not supported%s", key.Value,
				cmp.Or(suggest.Among(key.Value, slices.Sorted(maps.Keys(known))), "; remove it")))
		}
	}
}

func quoteHint(node *yaml.Node, want reflect.Type) string {
	if data, err := toJSON(&yaml.Node{Kind: yaml.ScalarNode, Value: node.Value}); err == nil && json.Unmarshal(data, reflect.New(want).Interface()) == nil {
		return ", without quotes"
	}
	return ""
}

func describe(want reflect.Type) string {
	switch zero := reflect.Zero(want); {
	case want == reflect.TypeFor[metav1.Duration]():
		return "a duration with a unit, such as 15s"
	case zero.CanUint():
		return "a whole number that is not negative"
	case zero.CanInt():
		return "a whole number"
	case zero.CanFloat():
		return "a number"
	case want.Kind() == reflect.Bool:
		return "true or false"
	case want.Kind() == reflect.String:
		return "text; put a number or a yes in quotes"
	case want == reflect.TypeFor[[]byte]():
		return "base64"
	case want.Kind() == reflect.Slice:
		return "a list, such as [a, b]"
	default:
		return "keys and values"
	}
}
