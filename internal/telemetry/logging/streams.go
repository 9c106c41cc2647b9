package logging

import (
	"bufio"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/master/master/pkg/config"
)

// dropsShownFor is how long Problem still mentions lines that were dropped.
const dropsShownFor = time.Hour

// NewBuffered is New for a running process. Logging never waits for out, so call
// Flush before the process exits.
func NewBuffered(out io.Writer, settings config.Logging) *Log {
	buffer, journal := NewBuffer(out), IsJournal(out)
	l := newLog(buffer, settings, journal)
	l.notices, l.recent = newLog(reserve{buffer}, settings, journal), newRecentLog()
	l.addBuffer(buffer, "log")
	return l
}

func (l *Log) addBuffer(buffer *Buffer, stream string) {
	buffer.onResume = func(dropped int) {
		l.notices.write(slog.LevelWarn, "", "Dropped lines that could not be written", []slog.Attr{slog.String("stream", stream), slog.Int("lines", dropped)})
	}
	l.buffers = append(l.buffers, buffer)
}

// BufferStandardStreams keeps direct writes to os.Stdout and os.Stderr from blocking,
// until restore is called. Upstream writes to them for an audit log on "-", and for its
// HTTP server's errors. Call it on a buffered log whose destination is standard error,
// before the log is in use.
func (l *Log) BufferStandardStreams() (restore func(), err error) {
	stdout, stderr := NewBuffer(os.Stdout), io.Writer(l.buffers[0])
	if sameFile(os.Stdout, os.Stderr) {
		// systemd gives both one socket, in which a log line could land inside a long audit event.
		stdout.writing = l.buffers[0].writing
	}
	if l.journal {
		stderr = WithPriority(stderr, slog.LevelWarn)
	}
	restoreStdout, err := divert(&os.Stdout, stdout)
	if err != nil {
		return nil, err
	}
	restoreStderr, err := divert(&os.Stderr, stderr)
	if err != nil {
		restoreStdout()
		return nil, err
	}
	l.addBuffer(stdout, "stdout")
	return func() { restoreStdout(); restoreStderr() }, nil
}

func sameFile(a, b *os.File) bool {
	first, _ := a.Stat() // a closed stream is the same as no other
	second, _ := b.Stat()
	return os.SameFile(first, second)
}

// divert replaces a stream by a pipe that is copied to buffer. It leaves a regular
// file alone, because a file has no reader to wait for.
func divert(stream **os.File, buffer io.Writer) (restore func(), err error) {
	original := *stream
	if info, err := original.Stat(); err == nil && info.Mode().IsRegular() {
		return func() {}, nil
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("cannot buffer %s: %w", original.Name(), err)
	}
	*stream = writer
	var copying sync.WaitGroup
	copying.Go(func() {
		defer reader.Close()
		for lines := bufio.NewReader(reader); ; {
			line, err := lines.ReadBytes('\n')
			if len(line) > 0 {
				_, _ = buffer.Write(line) // it never fails
			}
			if err != nil {
				return
			}
		}
	})
	return func() {
		*stream = original
		writer.Close()
		// A child process, such as a credential plugin, may still have the pipe open.
		_ = reader.SetReadDeadline(time.Now().Add(flushTimeout)) // the reader may be closed already
		copying.Wait()
	}, nil
}

// Flush waits until every line is written, but for no more than a second.
func (l *Log) Flush() {
	var flushing sync.WaitGroup
	for _, buffer := range l.buffers {
		flushing.Go(buffer.Flush)
	}
	if l.recent != nil {
		flushing.Go(l.recent.buffer.Flush)
	}
	flushing.Wait()
}

// Drops returns what has been dropped from the log and from standard output.
func (l *Log) Drops() Drops {
	var all Drops
	for _, buffer := range l.buffers {
		drops := buffer.Drops()
		all.Lines, all.Ongoing = all.Lines+drops.Lines, all.Ongoing || drops.Ongoing
		if drops.Last.After(all.Last) {
			all.Last = drops.Last
		}
	}
	return all
}

// Problem describes the drops for `master status`. It is empty if there are no recent ones.
func (d Drops) Problem() string {
	switch {
	case d.Ongoing:
		return "the log is dropping lines: standard error or standard output is not being read, or cannot be written; check the program or the disk that receives it"
	case d.Lines > 0 && time.Since(d.Last) < dropsShownFor:
		return fmt.Sprintf("the log flows again; it has dropped %d lines, the last at %s", d.Lines, d.Last.Format(time.TimeOnly))
	default:
		return ""
	}
}
