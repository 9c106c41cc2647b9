package report

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPublishChangesOnlyWhatWasMeasured(t *testing.T) {
	page := filepath.Join(t.TempDir(), "page.md")
	table := func(rows string) string {
		return "Before.\n\n" + header + "\n|---|\n" + rows + "\n\n| other | table |\n"
	}
	if err := os.WriteFile(page, []byte(table(`| CPU | 9 | stock | 9 | 1.00 | ratio ≤ 0.5 | no |
| pods <a second> | | stock | | | ratio ≥ 1.3 | |
| wait | | | | | ≤ 3 | |
| kept | 1 | stock | 4 | 0.25 | ratio ≤ 0.5 | yes |`)), 0o600); err != nil {
		t.Fatal(err)
	}
	var s Samples
	for _, value := range []float64{30, 10, 12} {
		s.Add("CPU", "master", value)
	}
	s.Add("CPU", "stock", 40)
	s.Add("pods <a second>", "master", 120)
	s.Add("pods <a second>", "stock", 100)
	s.Add("wait", "master", 1.234)
	if err := s.Publish(page); err != nil {
		t.Fatal(err)
	}
	want := table(`| CPU | 12 (10–30) | stock | 40 | 0.30 | ratio ≤ 0.5 | yes |
| pods <a second> | 120 | stock | 100 | 1.20 | ratio ≥ 1.3 | no |
| wait | 1.2 | | | | ≤ 3 | yes |
| kept | 1 | stock | 4 | 0.25 | ratio ≤ 0.5 | yes |`)
	if got, _ := os.ReadFile(page); string(got) != want {
		t.Errorf("the page is\n%s\nwant\n%s", got, want)
	}
	drawn, _ := os.ReadFile(strings.TrimSuffix(page, "md") + "svg")
	if text := string(drawn); strings.Count(text, `height="15"`) != 3 || !strings.Contains(text, "pods &lt;a second&gt; (more is better)") || strings.Contains(text, "%!") {
		t.Errorf("the chart is\n%s", text)
	}
}
