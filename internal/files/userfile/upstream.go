package userfile

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

const (
	// An admission configuration names a plugin's file, which names a kubeconfig.
	maxReferenceDepth = 2
	maxReferences     = 100
)

// CheckUpstreamInput is CheckInputs for a file that upstream may parse as YAML. It
// also refuses aliases that expand too far, in the file or in the files that it
// names. It accepts a file that is not YAML.
func CheckUpstreamInput(path string) error {
	data, err := ReadInput(path)
	if err != nil {
		return err
	}
	return checkAliases(path, data, maxReferenceDepth)
}

func checkAliases(path string, data []byte, depth int) error {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	var fileKeys []string
	if has("AdmissionConfiguration") {
		fileKeys = append(fileKeys, "path")
	}
	if has("kubeConfigFile") {
		fileKeys = append(fileKeys, "kubeConfigFile")
	}
	if len(fileKeys) == 0 && (!has("&") || !has("*")) {
		return nil
	}

	var references []string
	added := expansion{limit: maxAdded}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		// Upstream reports a syntax error, if the file is meant to be YAML.
		if decoder.Decode(&document) != nil {
			break
		}
		if root := document.Content[0]; !added.add(root) {
			return fmt.Errorf("%s:%d: %w", path, root.Line, added.refusal())
		}
		references = appendValues(references, &document, fileKeys)
	}
	if depth == 0 {
		return nil
	}
	for _, reference := range references[:min(len(references), maxReferences)] {
		if !filepath.IsAbs(reference) {
			reference = filepath.Join(filepath.Dir(path), reference)
		}
		// Upstream reports a file that it needs and cannot read.
		if data, err := ReadInput(reference); err == nil {
			if err := checkAliases(reference, data, depth-1); err != nil {
				return err
			}
		}
	}
	return nil
}

// appendValues appends the value of each of the keys, wherever it occurs below node.
func appendValues(values []string, node *yaml.Node, keys []string) []string {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && slices.Contains(keys, node.Content[i-1].Value) {
			values = append(values, resolve(child).Value)
		}
		values = appendValues(values, child, keys)
	}
	return values
}
