package importer

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/master/master/internal/files/userfile"
)

const maxDropIns = 100

// k3sSource is k3s's config.yaml, merged with its drop-ins. Each key is a flag of
// `k3s server`, and a list repeats the flag. The root of the embedded source has each
// key's last value, which is the one that counts for a flag with a single value.
type k3sSource struct {
	source
	keys   []string
	values map[string][]k3sValue
}

type k3sValue struct {
	file string
	node *yaml.Node
}

// readK3s reads the main file's documents, and then the drop-ins. absent is the error
// for a main file that does not exist.
func (c *conversion) readK3s(documents []*yaml.Node, absent error) error {
	dropIns, err := listDropIns(c.file + ".d")
	if err != nil || len(dropIns) == 0 && absent != nil {
		return cmp.Or(err, absent)
	}
	k := &k3sSource{source: source{conversion: c, seen: map[string]bool{}, fileOf: map[string]string{}}, values: map[string][]k3sValue{}}
	if err := k.merge(c.file, documents); err != nil {
		return err
	}
	for _, path := range dropIns {
		if documents, err = userfile.ReadDocuments(path); err != nil {
			return err
		}
		if err := k.merge(path, documents); err != nil {
			return err
		}
	}
	k.root = &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range k.keys {
		last := k.values[key][len(k.values[key])-1]
		k.fileOf[key] = last.file
		k.root.Content = append(k.root.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key}, last.node)
	}
	k.convert()
	if !slices.ContainsFunc(k.keys, func(key string) bool { return k.seen[key] }) {
		return c.wrongCount(0)
	}
	k.omitRest(k.root, "")
	return nil
}

// listDropIns returns the files that k3s would read, in its order.
func listDropIns(dir string) (paths []string, err error) {
	// The trailing slash makes the call fail on a named pipe, where it would block.
	entries, err := userfile.WithinTimeout(dir, func() ([]os.DirEntry, error) { return os.ReadDir(dir + string(filepath.Separator)) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading k3s's drop-ins: %w", err)
	}
	for _, entry := range entries {
		if extension := strings.ToLower(filepath.Ext(entry.Name())); !entry.IsDir() && (extension == ".yaml" || extension == ".yml") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	if len(paths) > maxDropIns {
		return nil, fmt.Errorf("%s has more than %d drop-ins; is it the right folder?", dir, maxDropIns)
	}
	return paths, nil
}

// merge adds one file. A key replaces all earlier values, unless it ends with a plus.
func (k *k3sSource) merge(path string, documents []*yaml.Node) error {
	switch {
	case len(documents) == 0:
		return nil
	case len(documents) > 1:
		return fmt.Errorf("%s:%d: a second document begins here, which k3s would ignore; keep one in this file", path, documents[1].Line)
	}
	if err := userfile.CheckKeys(documents[0], path); err != nil {
		return err
	}
	byKey := userfile.Children(documents[0])
	if byKey == nil {
		return fmt.Errorf("%s:%d: want a mapping of settings, with a space after each colon", path, documents[0].Line)
	}
	for _, written := range keysInOrder(byKey) {
		key, adds := strings.CutSuffix(written, "+")
		if k.values[key] == nil {
			k.keys = append(k.keys, key)
		}
		switch items := itemsOf(path, byKey[written]); {
		case !adds || k.values[key] == nil:
			k.values[key] = items
		case !items[0].isEmpty() || len(items) > 1:
			k.values[key] = append(k.values[key], items...)
		}
		if len(k.keys) > maxSettings || len(k.values[key]) > maxSettings {
			return k.tooManySettings()
		}
	}
	return nil
}

// itemsOf returns a list's items, or else the value itself. An empty list becomes a null.
func itemsOf(file string, node yaml.Node) (items []k3sValue) {
	switch {
	case node.Kind != yaml.SequenceNode:
		return []k3sValue{{file, &node}}
	case len(node.Content) == 0:
		return []k3sValue{{file, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null", Line: node.Line}}}
	}
	for _, item := range node.Content {
		items = append(items, k3sValue{file, cmp.Or(item.Alias, item)})
	}
	return items
}

func (v k3sValue) isEmpty() bool {
	return v.node.Kind == yaml.ScalarNode && (v.node.Value == "" || v.node.ShortTag() == "!!null")
}

// each visits the values of a flag that may be repeated. Its source is that of the value's own file.
func (k *k3sSource) each(key string, visit func(source, *yaml.Node)) {
	k.seen[key] = true
	for _, value := range k.values[key] {
		from := source{conversion: k.conversion, fileOf: map[string]string{key: value.file}}
		if value.node.Kind != yaml.ScalarNode {
			k.omit(from.place(value.node, key), "want text or a list of texts; quote a value that has a colon")
		} else if !value.isEmpty() {
			visit(from, value.node)
		}
	}
}

// word is one item of a list whose values k3s also splits at commas.
type word struct{ text, place string }

func (k *k3sSource) words(key string) (words []word) {
	k.each(key, func(from source, node *yaml.Node) {
		for _, text := range commaList(node.Value) {
			if text != "" {
				words = append(words, word{text, from.place(node, key)})
			}
		}
	})
	return words
}

// text returns the value of a flag that has only one.
func (k *k3sSource) text(key string) string {
	if node := k.take(key); node != nil {
		return node.Value
	}
	return ""
}

// isOn reads a switch, which is off by default. k3s's YAML library also takes yes and on for true.
func (k *k3sSource) isOn(key string) bool {
	node := k.take(key)
	if node == nil {
		return false
	}
	on, err := strconv.ParseBool(node.Value)
	if err != nil && node.Decode(&on) != nil {
		k.omit(k.place(node, key), "want true or false")
	}
	return on
}
