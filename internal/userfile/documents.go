package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"go.yaml.in/yaml/v3"
)

// ReadDocuments parses a file of YAML or JSON documents, and leaves out the empty ones.
func ReadDocuments(path string) ([]*yaml.Node, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	var roots []*yaml.Node
	budget := maxNodes
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		root := document.Content[0]
		if !withinLimits(root, 0, &budget) {
			return nil, fmt.Errorf("%s nests deeper than %d levels or expands to more than %d values; check its aliases", path, maxDepth, maxNodes)
		}
		if root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}
