package userfile

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/abridge"
)

// Key returns the key that a struct tag of the format, "yaml" or "json", gives a
// field. It is empty for a field that has no key of its own.
func Key(field reflect.StructField, format string) string {
	if key, _, _ := strings.Cut(field.Tag.Get(format), ","); key != "-" {
		return key
	}
	return ""
}

// Fields returns the fields of a struct type by their keys, inlined fields
// included. Any other type has none.
func Fields(of reflect.Type, format string) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	if of.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(of) {
			if key := Key(field, format); key != "" {
				fields[key] = field
			}
		}
	}
	return fields
}

// Children returns the values of a mapping by key, with aliases and merges
// resolved. It returns nil for any other node.
func Children(node *yaml.Node) map[string]yaml.Node {
	var byKey map[string]yaml.Node
	if node.Decode(&byKey) != nil {
		return nil
	}
	for key, value := range byKey {
		if value.Kind == yaml.AliasNode {
			byKey[key] = *value.Alias
		}
	}
	return byKey
}

// CheckKeys reports the first key that a mapping in a file's document repeats.
func CheckKeys(root *yaml.Node, path string) error {
	if err := findRepeatedKey(root); err != nil {
		return abridge.Join([]error{locate(err, path, 0)})
	}
	return nil
}

// maxOddKeys bounds a mapping's merges, and its keys that are not scalars. The YAML
// library builds an error for every pair of them.
const maxOddKeys = 32

func findRepeatedKey(node *yaml.Node) error {
	if node.Kind == yaml.MappingNode {
		seen := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := resolve(pair[0])
			seen[key.Value]++
			if plain := key.Kind == yaml.ScalarNode && key.Tag != "!!merge"; plain && seen[key.Value] > 1 || seen[key.Value] > maxOddKeys {
				return fmt.Errorf("line %d: the key %q is repeated; keep one, or put --- between two objects", pair[0].Line, key.Value)
			}
		}
	}
	for _, child := range node.Content {
		if err := findRepeatedKey(child); err != nil {
			return err
		}
	}
	return nil
}
