package userfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"
)

// maxStreamBytes leaves room for the largest operators' bundles of CRDs.
const maxStreamBytes = 16 << 20

var (
	separator   = regexp.MustCompile(`(?m)^---(\s|$)`)
	lineEndings = strings.NewReplacer("\r\n", "\n", "\r", "\n")
	parserError = regexp.MustCompile(`^(?:yaml: )?(?:line (\d+): )?`)
	// anchorName matches the name that the parser quotes in an error. It is removed because
	// it may be a password that begins with "*".
	anchorName = regexp.MustCompile(`anchor '.*'`)
)

// Document is one of the documents in a file.
type Document struct {
	// Line is where its content begins.
	Line int
	JSON []byte
}

// ReadStream parses a file of YAML documents, or one JSON document, and gives
// values the types that kubectl would. It returns the documents that are sound,
// and an error that begins with FILE:LINE for each of the others.
func ReadStream(path string) (documents []Document, mistakes []error) {
	raw, err := readText(path, maxStreamBytes)
	if err != nil {
		return nil, []error{err}
	}
	// JSON bypasses the YAML parser, which lacks some of JSON's escapes.
	if json.Valid(raw) {
		return []Document{{Line: 1, JSON: raw}}, nil
	}
	text := []byte(lineEndings.Replace(string(raw)))
	start, linesBefore := 0, 0
	for _, next := range append(separator.FindAllIndex(text, -1), []int{len(text)}) {
		part := text[start:next[0]]
		if document, err := parsePart(part); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%w%s", locate(err, path, linesBefore), likelyCause(part)))
		} else if document.JSON != nil {
			documents = append(documents, Document{linesBefore + document.Line, document.JSON})
		}
		start, linesBefore = next[0], linesBefore+bytes.Count(part, []byte("\n"))
	}
	return documents, mistakes
}

func parsePart(part []byte) (Document, error) {
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(part))
	if err := decoder.Decode(&root); errors.Is(err, io.EOF) {
		return Document{}, nil
	} else if err != nil {
		return Document{}, err
	}
	// Check for trailing content, which YAMLToJSON would silently ignore.
	if err := decoder.Decode(new(yaml.Node)); err != nil && !errors.Is(err, io.EOF) {
		return Document{}, err
	}
	content := root.Content[0]
	if content.ShortTag() == "!!null" {
		return Document{}, nil
	}
	// Without aliases, a document has far fewer values than bytes.
	if budget := 2 * len(part); !withinLimits(content, 0, &budget) {
		return Document{}, fmt.Errorf("line %d: this nests deeper than %d levels or expands too far; check its aliases", content.Line, maxDepth)
	}
	if err := findRepeatedKey(content); err != nil {
		return Document{}, err
	}
	converted, err := kubeyaml.YAMLToJSON(part)
	if err != nil {
		// The converter's error is dropped because it would quote the value, which may be secret.
		return Document{}, fmt.Errorf("line %d: this document has a key or value that JSON cannot hold; is it an unfilled {{ template }}?", content.Line)
	}
	return Document{content.Line, converted}, nil
}

// locate prefixes a parser error with FILE:LINE. linesBefore is the number of lines that
// precede the parsed text.
func locate(err error, path string, linesBefore int) error {
	match := parserError.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(match[1]) // the parser names no line for the first
	problem := anchorName.ReplaceAllString(strings.TrimPrefix(err.Error(), match[0]), "anchor")
	return fmt.Errorf("%s:%d: %s", path, linesBefore+max(line, 1), problem)
}
