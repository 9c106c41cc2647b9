package userfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func readStream(t *testing.T, content string) (documents, mistakes string) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	found, errs := new(StreamReader).Read(path)
	for _, document := range found {
		documents += fmt.Sprintf("%d%s", document.Line, document.JSON)
	}
	if len(errs) > 0 {
		mistakes = errors.Join(errs...).Error()
	}
	return documents, mistakes
}

func TestStreamReadsTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "# head\n---\nmode: 0644\nlive: yes\n--- # two\n---\nbase: &b {x: 1}\nmore: {<<: *b, x: é}\ntext: |\n  a\n  ---\n"
	const want = `3{"live":true,"mode":420}7{"base":{"x":1},"more":{"x":"é"},"text":"a\n---\n"}`
	windows := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for name, content := range map[string]string{
		"clean": clean, "CRLF": windows, "CR": strings.ReplaceAll(clean, "\n", "\r"), "BOM": "\uFEFF" + clean, "UTF-16": utf16,
	} {
		if documents, mistakes := readStream(t, content); documents != want || mistakes != "" {
			t.Errorf("%s: got %s %s", name, documents, mistakes)
		}
	}
}

func TestStreamNamesTheLineAndKeepsTheRest(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for content, want := range map[string]string{
		"a: 1\nb: c: d\n":          "f.yaml:4: mapping values are not allowed",
		"a: 1\nb: 2\na: 3\n":       `f.yaml:5: the key "a" is repeated`,
		"{\"a\": 1}\n{\"b\": 2}\n": "did not find expected <document start>",
		"password: *sesame\n":      "unknown anchor referenced",
		"password: {{ sesame }}\n": "f.yaml:3: this document has a key or value that JSON cannot hold",
		bomb:                       "f.yaml:3: this nests deeper",
	} {
		documents, mistakes := readStream(t, "first: 1\n---\n"+content+"---\nlast: 1\n")
		if !strings.Contains(mistakes, want) || strings.Contains(mistakes, "sesame") {
			t.Errorf("%.40q: got %q, want %q", content, mistakes, want)
		}
		if strings.Count(documents, "{") != 2 {
			t.Errorf("%.40q: the documents are %s", content, documents)
		}
	}
	if _, mistakes := readStream(t, strings.Repeat("#", maxStreamBytes+1)); !strings.Contains(mistakes, "limit of 16 MiB") {
		t.Errorf("a file past the limit: %q", mistakes)
	}
}
