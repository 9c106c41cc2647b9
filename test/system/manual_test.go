//go:build system

package system

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// manualPage is the text of a page in docs/.
type manualPage string

// readManual reads a page. The pairs of old and new strings put the test's values in place of the page's examples.
func readManual(t *testing.T, name string, oldNew ...string) manualPage {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(harness.Root(), "docs", name))
	harness.Must(t, err)
	return manualPage(strings.NewReplacer(oldNew...).Replace(string(text)))
}

// find returns the first group of each match in the section under a heading.
func (p manualPage) find(t *testing.T, heading, pattern string) (found []string) {
	t.Helper()
	_, section, _ := strings.Cut(string(p), "## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n##")
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(section, -1) {
		found = append(found, match[1])
	}
	if len(found) == 0 {
		t.Fatalf("nothing under %q matches %s", heading, pattern)
	}
	return found
}

func (p manualPage) blocks(t *testing.T, heading, language string) []string {
	t.Helper()
	return p.find(t, heading, "(?s)```"+language+"\n(.*?)```")
}
