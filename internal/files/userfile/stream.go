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

// maxDocuments bounds the documents of a file, and so the errors about them.
const maxDocuments = 10_000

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

// StreamReader reads files that share one limit on what their aliases may add. The
// zero value is ready for use.
type StreamReader struct{ added size }

// Read parses a file of YAML documents, or one JSON document, and gives
// values the types that kubectl would. It returns the documents that are sound,
// and an error that begins with FILE:LINE for each of the others.
func (r *StreamReader) Read(path string) (documents []Document, mistakes []error) {
	raw, err := readText(path, maxStreamBytes)
	if err != nil {
		return nil, []error{err}
	}
	return r.Parse(path, raw)
}

// Parse is Read for UTF-8 text that has been read already. The errors begin with path.
func (r *StreamReader) Parse(path string, raw []byte) (documents []Document, mistakes []error) {
	// JSON bypasses the YAML parser, which lacks some of JSON's escapes.
	if json.Valid(raw) {
		return []Document{{Line: 1, JSON: raw}}, nil
	}
	text := []byte(lineEndings.Replace(string(raw)))
	start, linesBefore := 0, 0
	for _, next := range append(separator.FindAllIndex(text, -1), []int{len(text)}) {
		part := text[start:next[0]]
		if len(documents)+len(mistakes) == maxDocuments {
			return documents, append(mistakes, fmt.Errorf("%s:%d: the file passes the limit of %d documents here, and the rest is not read", path, linesBefore+1, maxDocuments))
		}
		if document, err := r.parsePart(part); err != nil {
			mistakes = append(mistakes, fmt.Errorf("%w%s", locate(err, path, linesBefore), likelyCause(part)))
		} else if document.JSON != nil {
			documents = append(documents, Document{linesBefore + document.Line, document.JSON})
		}
		start, linesBefore = next[0], linesBefore+bytes.Count(part, []byte("\n"))
	}
	return documents, mistakes
}

func (r *StreamReader) parsePart(part []byte) (Document, error) {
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
	// A small document gets fewer values, so that measuring many of them stays cheap.
	document := expansion{limit: size{min(maxAdded.values, 2*len(part)), maxAdded.bytes}}
	if !document.add(content) {
		return Document{}, fmt.Errorf("line %d: %w", content.Line, document.refusal())
	}
	if r.added.plus(document.used).exceeds(maxAddedToAll) {
		return Document{}, fmt.Errorf("line %d: the aliases of this and the earlier documents expand past %s; use fewer aliases", content.Line, maxAddedToAll)
	}
	r.added = r.added.plus(document.used)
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
