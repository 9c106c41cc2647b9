// Package configfile copies and edits parts of a configuration, and turns it back into a file.
package configfile

import (
	"bytes"
	"errors"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/pkg/config"
)

// Marshal returns a file that loads as cfg. It has the settings that differ from
// the defaults, and the top-level ones named in explicit. The YAML library's own
// encoding would drop a zero that replaces a default.
func Marshal(cfg *config.Config, comment string, explicit ...string) ([]byte, error) {
	usual := config.Default()
	usual.APIVersion, usual.Kind = "", ""
	for _, key := range explicit {
		field, _ := setting(usual, key)
		field.SetZero()
	}
	root, err := encode(reflect.ValueOf(*cfg), reflect.ValueOf(*usual))
	if err != nil {
		return nil, err
	}
	root.HeadComment = comment
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err = errors.Join(encoder.Encode(root), encoder.Close())
	return text.Bytes(), err
}

func encode(value, usual reflect.Value) (*yaml.Node, error) {
	if arg, ok := value.Interface().(config.Arg); ok {
		value = reflect.ValueOf(arg.Name + "=" + arg.Value)
	}
	node := new(yaml.Node)
	switch {
	case value.Kind() == reflect.Struct:
		return encodeSection(value, usual)
	case value.Kind() == reflect.Slice:
		node.Kind = yaml.SequenceNode
		for _, item := range value.Seq2() {
			child, err := encode(item, reflect.Zero(item.Type()))
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, child)
		}
		return node, nil
	case value.Kind() == reflect.String && strings.Contains(value.String(), "\n"):
		// The library would choose a block scalar, and it encodes some block scalars incorrectly.
		return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: value.String()}, nil
	default:
		return node, node.Encode(value.Interface())
	}
}

func encodeSection(value, usual reflect.Value) (*yaml.Node, error) {
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, field := range reflect.VisibleFields(value.Type()) {
		own, other := value.FieldByIndex(field.Index), usual.FieldByIndex(field.Index)
		key := userfile.Key(field, "yaml")
		if key == "" || same(own, other) {
			continue
		}
		child, err := encode(own, other)
		if err != nil {
			return nil, err
		}
		if child.Kind != yaml.MappingNode || len(child.Content) > 0 {
			node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, child)
		}
	}
	return node, nil
}

func same(a, b reflect.Value) bool {
	if a.Kind() == reflect.Slice && a.Len() == 0 && b.Len() == 0 {
		return true
	}
	return reflect.DeepEqual(a.Interface(), b.Interface())
}

// setting returns the top-level setting with a key, if there is one.
func setting(cfg *config.Config, key string) (reflect.Value, bool) {
	field, known := userfile.Fields(reflect.TypeFor[config.Config](), "yaml")[key]
	if !known {
		return reflect.Value{}, false
	}
	return reflect.ValueOf(cfg).Elem().FieldByIndex(field.Index), true
}
