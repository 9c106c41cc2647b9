package userfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// repeating returns a document in which aliases add 100 kB that many times.
func repeating(times int) string {
	return "x: [&a " + strings.Repeat("s", 100_000) + strings.Repeat(", *a", times) + "]\n"
}

func writeIn(t *testing.T, dir, name, content string) string {
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSettingsThatExpandTooFar(t *testing.T) {
	for name, c := range map[string]struct {
		content string
		refused bool
	}{
		"some aliases":       {repeating(10), false},
		"a long value":       {repeating(100), true},
		"across documents":   {repeating(50) + "---\n" + repeating(50), true},
		"a long tag":         {"x: [&a !" + strings.Repeat("t", 100_000) + " s" + strings.Repeat(", *a", 100) + "]", true},
		"below a long key":   {"? " + strings.Repeat("k", 100_000) + "\n: [" + strings.Repeat("v, ", 100) + "]", true},
		"an alias of itself": {"x: &a [*a]", true},
	} {
		_, err := ReadDocuments(writeIn(t, t.TempDir(), "f", c.content))
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "check its aliases") {
			t.Errorf("%s: %.300v", name, err)
		}
	}
}

func TestAliasesAsRepeatedKeys(t *testing.T) {
	for _, key := range []string{"*a ", "<<", "[]"} {
		_, err := Shape{}.Read(writeIn(t, t.TempDir(), "f", "x: &a y\n"+strings.Repeat(key+": {}\n", 100)))
		if err == nil || !strings.Contains(err.Error(), "is repeated") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestStreamsShareOneLimit(t *testing.T) {
	dir := t.TempDir()
	var reader StreamReader
	// A document that is refused uses up nothing.
	if documents, mistakes := reader.Read(writeIn(t, dir, "bomb", repeating(2000))); len(documents) != 0 || len(mistakes) != 1 {
		t.Fatalf("a bomb gave %d documents and %v", len(documents), mistakes)
	}
	path := writeIn(t, dir, "f", strings.Repeat("---\n"+repeating(30), 3)+"---\nplain: 1\n")
	if documents, mistakes := reader.Read(path); len(documents) != 4 {
		t.Errorf("the first file gave %d documents and %v", len(documents), mistakes)
	}
	if documents, mistakes := reader.Read(path); len(documents) != 3 || !strings.Contains(fmt.Sprint(mistakes), "f:6: the aliases of this and the earlier documents") {
		t.Errorf("the second file gave %d documents and %v", len(documents), mistakes)
	}
}

func TestFilesForUpstream(t *testing.T) {
	dir := t.TempDir()
	writeIn(t, dir, "bomb", repeating(2000))
	writeIn(t, dir, "plugin", "kubeConfigFile: bomb\n")
	for content, refused := range map[string]bool{
		repeating(10):                  false,
		"a&b*c,user,1\n\"x: y\": [,\n": false,
		"\x00\xff&*":                   false,
		"kubeConfigFile: absent":       false,
		"kubeConfigFile: f":            false,
		"a: 1\n---\n" + repeating(50):  true,
		"kind: AdmissionConfiguration\nplugins: [{path: plugin}]": true,
	} {
		if err := CheckUpstreamInput(writeIn(t, dir, "f", content)); (err != nil) != refused {
			t.Errorf("%.60q: %v", content, err)
		}
	}
}
