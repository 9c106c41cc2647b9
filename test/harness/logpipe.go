package harness

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"testing"
	"time"
)

// LogPipe is the pipe that a process has as its standard output and standard error.
// What is read from it shows in Process.Log.
type LogPipe struct {
	t           testing.TB
	reader, log *os.File
	reading     sync.WaitGroup
	stalled     bool
}

// StartPiped is Start with a log that the test can stall.
func (m *Master) StartPiped(args ...string) *LogPipe {
	m.t.Helper()
	reader, writer, err := os.Pipe()
	Must(m.t, err)
	defer writer.Close()
	command := m.StartCommand(args...)
	command.Stdout, command.Stderr = writer, writer
	m.Process = Launch(m.t, command)
	log, err := os.OpenFile(m.logFile, os.O_WRONLY|os.O_APPEND, 0)
	Must(m.t, err)
	pipe := &LogPipe{t: m.t, reader: reader, log: log, stalled: true}
	pipe.Resume()
	m.t.Cleanup(func() {
		reader.Close()
		pipe.reading.Wait()
		log.Close()
	})
	return pipe
}

// Stall stops reading and fills the pipe, so that the process's next write blocks.
func (p *LogPipe) Stall() {
	p.t.Helper()
	Must(p.t, p.reader.SetReadDeadline(time.Now()))
	p.reading.Wait()
	p.stalled = true

	// The pipe is opened afresh, so that O_NONBLOCK does not affect the process's end.
	raw, err := p.reader.SyscallConn()
	Must(p.t, err)
	var path string
	Must(p.t, raw.Control(func(fd uintptr) { path = fmt.Sprintf("/proc/self/fd/%d", fd) }))
	filler, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	Must(p.t, err)
	defer syscall.Close(filler)
	const largestPipe = 1 << 20
	for range largestPipe + 1 {
		if _, err := syscall.Write(filler, []byte{0}); errors.Is(err, syscall.EAGAIN) {
			return
		}
	}
	p.t.Fatal("the log's pipe does not fill up")
}

// Resume reads the pipe again. It does nothing unless the pipe is stalled.
func (p *LogPipe) Resume() {
	p.t.Helper()
	if !p.stalled {
		return
	}
	p.stalled = false
	Must(p.t, p.reader.SetReadDeadline(time.Time{}))
	p.reading.Go(func() {
		chunk := make([]byte, 64<<10)
		for {
			n, err := p.reader.Read(chunk)
			if err != nil {
				return
			}
			if _, err := p.log.Write(bytes.ReplaceAll(chunk[:n], []byte{0}, nil)); err != nil {
				p.t.Errorf("cannot keep the log: %v", err)
			}
		}
	})
}
