// Package userfile reads user-written YAML and JSON files, whichever editor saved them,
// and rejects implausibly large files.
package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxBytes = 1 << 20

// ReadText returns a file as UTF-8 without a byte order mark.
func ReadText(path string) ([]byte, error) { return readText(path, maxBytes) }

func readText(path string, limit int) ([]byte, error) {
	raw, err := readOnce(path, limit)
	if err != nil {
		return nil, err
	}
	return ToUTF8(path, raw)
}

// ToUTF8 converts a file's content to UTF-8 without a byte order mark.
func ToUTF8(path string, raw []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; save it as UTF-8", path, err)
	}
	return text, nil
}

// ReadDocuments parses a file of YAML or JSON documents, and leaves out the empty ones.
func ReadDocuments(path string) ([]*yaml.Node, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	if json.Valid(text) {
		text = jsonString.ReplaceAllFunc(text, requote)
	}
	var roots []*yaml.Node
	expanded := expansion{limit: maxSettings, whole: true}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w%s", locate(err, path, 0), likelyCause(text))
		}
		root := document.Content[0]
		if !expanded.add(root) {
			return nil, fmt.Errorf("%s:%d: %w", path, root.Line, expanded.refusal())
		}
		if root.ShortTag() != "!!null" {
			roots = append(roots, root)
		}
	}
}

var tabIndent = regexp.MustCompile(`(?m)^ *\t+\S`)

// likelyCause returns a hint about common copy-and-paste damage in a file that does not
// parse. The parser reports only tokens, and the damage is easy to miss in an editor.
func likelyCause(text []byte) string {
	switch {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		return "; remove the Markdown fence around it"
	case tabIndent.Match(text):
		return "; indent with spaces, not tabs"
	case bytes.ContainsRune(text, '\u00a0'):
		return "; replace its non-breaking spaces with plain ones"
	default:
		return ""
	}
}

var jsonString = regexp.MustCompile(`"(\\.|[^"\\])*"`)

// requote replaces the escapes that JSON has and YAML lacks.
func requote(literal []byte) []byte {
	var text string
	_ = json.Unmarshal(literal, &text) // the whole file is valid
	return strconv.AppendQuote(nil, text)
}

// ReadDocument parses a file that holds one YAML or JSON document. It returns
// nil for a file with nothing in it.
func ReadDocument(path string) (*yaml.Node, error) {
	roots, err := ReadDocuments(path)
	switch {
	case len(roots) == 0:
		return nil, err
	case len(roots) > 1:
		return nil, fmt.Errorf("%s:%d: a second document begins here; keep one in this file", path, roots[1].Line)
	}
	return roots[0], nil
}
