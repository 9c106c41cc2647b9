package logging

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/go-logr/logr"
)

// sink receives klog's structured and contextual calls.
type sink struct {
	log    *Log
	name   string
	values []any
}

func (s *sink) Init(logr.RuntimeInfo) {}

func (s *sink) Enabled(level int) bool { return max(level, 1) <= s.log.level() }

func (s *sink) Info(_ int, message string, values ...any) {
	s.log.upstream(upstreamLine{level: slog.LevelInfo, message: message, attrs: s.attrs(values)})
}

func (s *sink) Error(err error, message string, values ...any) {
	line := upstreamLine{level: slog.LevelError, message: message, err: err, attrs: s.attrs(values)}
	if err != nil {
		line.kind = message + opening(err.Error())
	}
	s.log.upstream(line)
}

func (s *sink) WithValues(values ...any) logr.LogSink {
	return &sink{log: s.log, name: s.name, values: slices.Concat(s.values, values)}
}

func (s *sink) WithName(name string) logr.LogSink {
	return &sink{log: s.log, name: strings.TrimPrefix(s.name+"."+name, "."), values: s.values}
}

func (s *sink) attrs(values []any) []slog.Attr {
	var attrs []slog.Attr
	if s.name != "" {
		attrs = append(attrs, slog.String("logger", s.name))
	}
	for pair := range slices.Chunk(slices.Concat(s.values, values), 2) {
		attrs = append(attrs, upstreamAttr(fmt.Sprint(pair[0]), pair[len(pair)-1]))
	}
	return attrs
}

// upstreamAttr keeps numbers and booleans and prints the rest, since upstream
// logs values that JSON cannot encode.
func upstreamAttr(key string, value any) slog.Attr {
	switch key {
	case ComponentKey, slog.TimeKey, slog.LevelKey, slog.MessageKey:
		key = "upstream." + key
	}
	attr := slog.Any(key, value)
	if kind := attr.Value.Kind(); kind == slog.KindAny || kind == slog.KindLogValuer {
		return slog.String(key, fmt.Sprintf("%+v", value))
	}
	return attr
}
