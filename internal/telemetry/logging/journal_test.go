package logging

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/pkg/config"
)

// journalFile returns a file that JOURNAL_STREAM names.
func journalFile(t *testing.T) *os.File {
	file, err := os.Create(filepath.Join(t.TempDir(), "journal"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { file.Close() })
	var stat syscall.Stat_t
	if err := syscall.Fstat(int(file.Fd()), &stat); err != nil {
		t.Fatal(err)
	}
	t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))
	return file
}

func TestJournalRowsHaveAPriorityAndNoTime(t *testing.T) {
	for format, want := range map[string]string{
		"text": "<6>INFO  calm\n<4>WARN  two\n<4>    <0>rows\n<3>ERROR etcd: Backoff\n<3>    first\n<3>    second\n",
		"json": `<6>{"level":"INFO","msg":"calm"}` + "\n" + `<4>{"level":"WARN","msg":"two\n<0>rows"}` + "\n" +
			`<3>{"level":"ERROR","msg":"Backoff","component":"etcd","stack":"first\nsecond"}` + "\n",
	} {
		file := journalFile(t)
		log := NewBuffered(file, config.Logging{Format: format})
		log.Logger().Info("calm")
		log.Logger().Warn("two\n<0>rows")
		log.Logger().Error("Backoff", ComponentKey, "etcd", StackKey, "first\nsecond")
		log.Flush()
		if got, _ := os.ReadFile(file.Name()); string(got) != want {
			t.Errorf("in %s:\n%s\nwant:\n%s", format, got, want)
		}
	}
}

func TestOnlyTheNamedStreamIsTheJournal(t *testing.T) {
	redirected, journal := journalFile(t), journalFile(t)
	if IsJournal(redirected) || IsJournal(new(strings.Builder)) || !IsJournal(journal) {
		t.Error("an inherited JOURNAL_STREAM was applied to the wrong stream")
	}
}

func TestLongJournalRowsKeepTheirPriority(t *testing.T) {
	var out strings.Builder
	fmt.Fprintln(WithPriority(&out, slog.LevelError), strings.Repeat("x", 100<<10))
	for row := range strings.Lines(out.String()) {
		if !strings.HasPrefix(row, "<3>x") || len(row) >= 48<<10 {
			t.Errorf("a row of %d bytes begins with %.10q", len(row), row)
		}
	}
	if kept := strings.Count(out.String(), "x"); kept != 100<<10 {
		t.Errorf("%d bytes are left", kept)
	}
}
