package userfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

const maxDepth = 64

// size measures YAML, or what is left of a limit on it.
type size struct{ values, bytes int }

var (
	// maxSettings bounds a whole file of settings, with its aliases expanded.
	maxSettings = size{values: 200_000, bytes: 8 << 20}
	// maxAdded bounds what aliases add to one document. The API server accepts no
	// object above 3 MiB.
	maxAdded = size{values: 200_000, bytes: 4 << 20}
	// maxAddedToAll bounds what aliases add to all the documents of one StreamReader.
	maxAddedToAll = size{values: 1_000_000, bytes: 16 << 20}
)

func (s size) String() string { return fmt.Sprintf("%d values or %d MiB", s.values, s.bytes>>20) }

func (s size) plus(other size) size { return size{s.values + other.values, s.bytes + other.bytes} }

func (s size) exceeds(limit size) bool { return s.values > limit.values || s.bytes > limit.bytes }

// expansion measures what documents would expand to, without expanding them.
type expansion struct {
	limit, used size
	// whole counts every value, and not only those that aliases add. Each value then
	// counts with the keys above it, because its origin and its errors repeat them.
	whole bool
}

// add reports whether the documents so far, and this one, are within the limits.
func (e *expansion) add(root *yaml.Node) bool { return e.walk(root, 0, 0, e.whole) }

func (e *expansion) walk(node *yaml.Node, depth, keyBytes int, counts bool) bool {
	if counts {
		e.used = e.used.plus(size{1, keyBytes + len(node.Tag) + len(node.Value)})
	}
	if e.used.exceeds(e.limit) || depth > maxDepth {
		return false
	}
	if node.Kind == yaml.AliasNode {
		return e.walk(node.Alias, depth+1, keyBytes, true)
	}
	for i, child := range node.Content {
		above := keyBytes
		if e.whole && node.Kind == yaml.MappingNode && i%2 == 1 {
			above += len(resolve(node.Content[i-1]).Value)
		}
		if !e.walk(child, depth+1, above, counts) {
			return false
		}
	}
	return true
}

// refusal explains why add has returned false.
func (e *expansion) refusal() error {
	return fmt.Errorf("this nests deeper than %d levels or expands past %s; check its aliases", maxDepth, e.limit)
}

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}
