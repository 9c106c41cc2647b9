package logging

import (
	"cmp"
	"log/slog"
	"strings"

	"github.com/master/master/internal/upstream/exits"
)

// upstreamLine is a line from code that is not master's.
type upstreamLine struct {
	level   slog.Level
	message string
	err     error
	attrs   []slog.Attr
	// kind groups lines whose messages vary, so that they count as repeats.
	kind string
}

func (l *Log) upstream(line upstreamLine) {
	if line.level < slog.LevelWarn && l.level() == 0 {
		return
	}
	caller := exits.Current()
	var attrs []slog.Attr
	if caller.Component() != "" {
		attrs = append(attrs, slog.String(ComponentKey, caller.Component()))
	}
	text := line.message
	if line.err != nil {
		text += ": " + line.err.Error()
		attrs = append(attrs, slog.String("err", line.err.Error()))
	}
	if line.level >= slog.LevelError {
		caller.NoteError(text)
	}
	if line.level < slog.LevelWarn {
		// These lines can hold whole objects, so they stay out of the recent log, which goes into bug reports.
		emit(l.output, line.level, line.message, append(attrs, line.attrs...))
		return
	}
	identity := ""
	if l.level() == 0 {
		// Errors that a component logs while it is being cancelled are caused by the
		// cancellation, so they are dropped.
		if caller.Ending() || isRoutine(text) {
			return
		}
		identity = caller.Component() + " " + cmp.Or(line.kind, line.message)
	}
	l.write(line.level, identity, line.message, append(attrs, line.attrs...))
}

// writeKlogLine receives klog's unstructured calls, formatted as
// "Lmmdd hh:mm:ss.uuuuuu PID file:line] message". Only this form tells a
// warning or a fatal error from information.
func (l *Log) writeKlogLine(formatted []byte) {
	header, message, _ := strings.Cut(string(formatted), "] ")
	level := slog.LevelError
	if strings.HasPrefix(header, "I") {
		level = slog.LevelInfo
	} else if strings.HasPrefix(header, "W") {
		level = slog.LevelWarn
	}
	source := header[strings.LastIndex(header, " ")+1:]
	l.upstream(upstreamLine{level: level, message: strings.TrimSpace(message), kind: source, attrs: []slog.Attr{slog.String("source", source)}})
}

// standardWriter receives the output of package log, which net/http uses for its errors.
type standardWriter struct{ log *Log }

func (w standardWriter) Write(line []byte) (int, error) {
	message := strings.TrimSpace(string(line))
	w.log.upstream(upstreamLine{level: slog.LevelWarn, message: message, kind: opening(message)})
	return len(line), nil
}

// opening is the start of a message, before the names and numbers that vary.
func opening(message string) string {
	if i := strings.IndexAny(message, `"0123456789`); i > 0 {
		return message[:i]
	}
	return message
}
