package logging

import (
	"log/slog"
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Zap returns a logger for etcd. Its Fatal and Panic still end the process:
// etcd uses them for storage that cannot be trusted.
func (l *Log) Zap() *zap.Logger { return zap.New(&zapCore{log: l}) }

type zapCore struct {
	log    *Log
	fields []zapcore.Field
}

func (c *zapCore) Enabled(level zapcore.Level) bool {
	// Debug is never enabled, because at that level etcd logs the keys and values of requests.
	return level >= zapcore.WarnLevel || level == zapcore.InfoLevel && c.log.level() > 0
}

func (c *zapCore) With(fields []zapcore.Field) zapcore.Core {
	return &zapCore{log: c.log, fields: slices.Concat(c.fields, fields)}
}

func (c *zapCore) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c *zapCore) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range slices.Concat(c.fields, fields) {
		field.AddTo(encoder)
	}
	line := upstreamLine{level: slog.LevelInfo, message: entry.Message}
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		line.attrs = append(line.attrs, upstreamAttr(key, encoder.Fields[key]))
	}
	switch {
	case entry.Level > zapcore.ErrorLevel:
		// Panic and Fatal messages are never filtered, because the process is about to exit.
		c.log.write(slog.LevelError, "", entry.Message, append(line.attrs, slog.String(ComponentKey, "etcd")))
		c.log.Flush()
		return nil
	case entry.Level == zapcore.ErrorLevel:
		line.level = slog.LevelError
	case entry.Level == zapcore.WarnLevel && !wasBriefPause(encoder.Fields["took"]) && encoder.Fields["error"] != cancelledCall:
		line.level = slog.LevelWarn
	}
	c.log.upstream(line)
	return nil
}

// cancelledCall is the error of a call that its own caller has given up, about which etcd's client warns.
const cancelledCall = "rpc error: code = Canceled desc = context canceled"

// wasBriefPause reports whether etcd's slow-request warning is about a request of less
// than a second. etcd warns at 100 ms, which in a busy process says little about the
// disk.
func wasBriefPause(took any) bool {
	duration, ok := took.(time.Duration)
	return ok && duration < time.Second
}

func (c *zapCore) Sync() error { return nil }
