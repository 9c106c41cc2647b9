package logging

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"
)

// journalRowBytes is just below journald's default LineMax. journald would cut a longer
// row itself, and the rest would have no priority.
const journalRowBytes = 48<<10 - 8

// IsJournal reports whether out leads to systemd's journal. Child processes inherit
// JOURNAL_STREAM even if their output is redirected, so the variable must name this very stream.
func IsJournal(out io.Writer) bool {
	file, ok := out.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	if err != nil {
		return false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return os.Getenv("JOURNAL_STREAM") == fmt.Sprintf("%d:%d", stat.Dev, stat.Ino)
}

// WithPriority returns a writer that begins each row with a level's syslog priority, as
// sd-daemon(3) describes. Each write must end with a whole row.
func WithPriority(out io.Writer, level slog.Level) io.Writer {
	switch {
	case level >= slog.LevelError:
		return priorityWriter{out, "<3>"}
	case level >= slog.LevelWarn:
		return priorityWriter{out, "<4>"}
	default:
		return priorityWriter{out, "<6>"}
	}
}

type priorityWriter struct {
	out    io.Writer
	prefix string
}

// Write passes all the rows on in one call, so that they stay together.
func (w priorityWriter) Write(text []byte) (int, error) {
	var rows []byte
	for row := range bytes.Lines(text) {
		for part := range slices.Chunk(bytes.TrimSuffix(row, []byte("\n")), journalRowBytes) {
			rows = fmt.Appendf(rows, "%s%s\n", w.prefix, part)
		}
	}
	if _, err := w.out.Write(rows); err != nil {
		return 0, err
	}
	return len(text), nil
}

// journalHandler formats a record without its time, which the journal adds, and with its priority.
type journalHandler struct {
	out io.Writer

	mu sync.Mutex
	// Handler writes to line.
	slog.Handler
	line bytes.Buffer
}

func newJournalHandler(out io.Writer, format string) *journalHandler {
	h := &journalHandler{out: out}
	h.Handler = newHandler(&h.line, format)
	return h
}

func (h *journalHandler) Handle(ctx context.Context, record slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.line.Reset()
	record.Time = time.Time{}
	if err := h.Handler.Handle(ctx, record); err != nil {
		return err
	}
	_, err := WithPriority(h.out, record.Level).Write(h.line.Bytes())
	return err
}
