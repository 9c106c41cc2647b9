package logging

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"
)

// StackKey is the attribute that text output prints as an indented block.
const StackKey = "stack"

// textHandler writes "TIME LEVEL component: message key=value". Attributes come
// with the record, so it has none of its own.
type textHandler struct {
	mu  sync.Mutex
	out io.Writer
}

func (h *textHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h *textHandler) WithAttrs([]slog.Attr) slog.Handler       { return h }
func (h *textHandler) WithGroup(string) slog.Handler            { return h }

func (h *textHandler) Handle(_ context.Context, record slog.Record) error {
	var prefix, stack string
	var fields strings.Builder
	record.Attrs(func(attr slog.Attr) bool {
		value := attr.Value.Resolve().String()
		switch attr.Key {
		case ComponentKey:
			prefix = value + ": "
		case StackKey:
			stack = "\n" + strings.TrimSpace(value)
		default:
			if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r == ' ' || r == '"' || !unicode.IsPrint(r) }) {
				value = strconv.Quote(value)
			}
			fmt.Fprintf(&fields, " %s=%s", attr.Key, value)
		}
		return true
	})
	// Continuation lines are indented, so that logged text cannot forge a log line.
	body := strings.ReplaceAll(prefix+record.Message+fields.String()+stack, "\n", "\n    ")
	var when string
	if !record.Time.IsZero() {
		when = record.Time.Format(time.DateTime + ".000 ")
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	_, err := fmt.Fprintf(h.out, "%s%-5s %s\n", when, record.Level, body)
	return err
}
