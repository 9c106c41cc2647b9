// Package logging gathers every log in the process into one stream that a
// person can read: master's own lines, and upstream's warnings and errors under
// the name of their component, with repeats summarised.
package logging

import (
	"context"
	"io"
	"log"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/pkg/config"
)

// ComponentKey is the attribute that names a line's component.
const ComponentKey = "component"

// ReloadKey is the attribute that numbers a reload. Each reload is a request of the
// operator's, so its outcome is never left out as a repeat of the last one.
const ReloadKey = "reload"

// Log is the process's log.
type Log struct {
	output slog.Handler
	// journal is set if the output leads to systemd's journal.
	journal bool
	repeats repeats
	// recent is nil in an unbuffered log.
	recent *recentLog

	verbosity atomic.Int32
	// changing guards configured, and orders the changes of verbosity.
	changing   sync.Mutex
	configured int

	// buffers are in front of the log, and then of standard output. An unbuffered log has none.
	buffers []*Buffer
	// notices takes the lines about drops, which must get through while the log is full.
	notices *Log
}

// New returns a log that writes each line to out before it returns, which suits a short command.
func New(out io.Writer, settings config.Logging) *Log { return newLog(out, settings, IsJournal(out)) }

func newLog(out io.Writer, settings config.Logging, journal bool) *Log {
	l := &Log{output: newHandler(out, settings.Format), journal: journal, configured: settings.Verbosity}
	if journal {
		l.output = newJournalHandler(out, settings.Format)
	}
	l.verbosity.Store(int32(settings.Verbosity))
	return l
}

func newHandler(out io.Writer, format string) slog.Handler {
	if format == "json" {
		return slog.NewJSONHandler(out, nil)
	}
	return &textHandler{out: out}
}

// Capture sends klog and Go's standard loggers to l, for the life of the process.
func (l *Log) Capture() error {
	klog.SetLoggerWithOptions(logr.New(&sink{log: l}), klog.ContextualLogger(true), klog.WriteKlogBuffer(l.writeKlogLine))
	// klog's own flush hook is not used, because klog calls it with the lock held that every line needs.
	exits.BeforeExit(l.Flush)
	log.SetFlags(0)
	log.SetOutput(standardWriter{l})
	return setKlogVerbosity(l.level())
}

// Logger returns the logger for master's own messages to the operator. Its Info
// lines show at every verbosity, unlike those written through klog.
func (l *Log) Logger() *slog.Logger { return slog.New(&operatorHandler{log: l}) }

// write emits a line, unless it repeats a recent warning or error. Lines with
// the same identity count as repeats.
func (l *Log) write(level slog.Level, identity, message string, attrs []slog.Attr) {
	if level >= slog.LevelWarn {
		identity, message = abridge.Text(identity), abridge.Text(message)
		for i, attr := range attrs {
			if attr.Key != StackKey && attr.Value.Kind() == slog.KindString {
				attrs[i].Value = slog.StringValue(abridge.Text(attr.Value.String()))
			}
		}
	}
	if level >= slog.LevelWarn && identity != "" {
		suppressed, show := l.repeats.admit(identity, time.Now())
		if !show {
			return
		}
		if suppressed > 0 {
			attrs = append(attrs, slog.Int("repeats", suppressed))
		}
	}
	emit(l.output, level, message, attrs)
	if l.recent != nil {
		emit(l.recent.handler, level, message, attrs)
	}
}

func emit(output slog.Handler, level slog.Level, message string, attrs []slog.Attr) {
	record := slog.NewRecord(time.Now(), level, message, 0)
	record.AddAttrs(attrs...)
	_ = output.Handle(context.Background(), record) // there is nowhere left to report it
}

// operatorHandler passes master's own lines to the log. Groups are flattened.
type operatorHandler struct {
	log   *Log
	attrs []slog.Attr
}

func (h *operatorHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelInfo || h.log.level() > 0
}

func (h *operatorHandler) Handle(_ context.Context, record slog.Record) error {
	attrs := append([]slog.Attr(nil), h.attrs...)
	record.Attrs(func(attr slog.Attr) bool {
		attrs = append(attrs, attr)
		return true
	})
	var identity strings.Builder
	identity.WriteString(record.Message)
	for _, attr := range attrs {
		if attr.Key == ComponentKey || attr.Key == ReloadKey || attr.Key == "err" {
			identity.WriteString(attr.String())
		}
	}
	h.log.write(max(record.Level, slog.LevelInfo), identity.String(), record.Message, attrs)
	return nil
}

func (h *operatorHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &operatorHandler{log: h.log, attrs: append(h.attrs[:len(h.attrs):len(h.attrs)], attrs...)}
}

func (h *operatorHandler) WithGroup(string) slog.Handler { return h }
