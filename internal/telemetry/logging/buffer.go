package logging

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"
)

const (
	// bufferBytes holds about 40,000 ordinary lines.
	bufferBytes = 8 << 20
	// atomicWrite is the most that Linux writes to a pipe without mixing in another writer's bytes.
	atomicWrite = 4096
	// flushTimeout is short, because a flush delays an exit.
	flushTimeout = time.Second
)

// Buffer is a writer that never blocks. It passes lines on in order, and drops new
// ones while its destination is too far behind. Each call of Write is one line.
type Buffer struct {
	out   io.Writer
	limit int
	// writing is held during each write to out. Buffers in front of one stream share it.
	writing *sync.Mutex
	// onResume, if set, is told how many lines were dropped, once lines flow again.
	onResume func(dropped int)

	mu    sync.Mutex
	lines [][]byte
	size  int
	// drained is nil while no line waits. Otherwise it is closed when the last one is written.
	drained chan struct{}
	// full is set from reaching the limit until half of it is free, so that the
	// log has few gaps.
	full bool
	// gap counts the lines that were dropped since the last call of onResume.
	gap   int
	drops Drops
}

// Drops describes the lines that were never written.
type Drops struct {
	Lines int
	// Ongoing is set until lines flow again.
	Ongoing bool
	// Last is when the last line was dropped.
	Last time.Time
}

// NewBuffer returns a buffer in front of out. Call Flush before the process exits.
func NewBuffer(out io.Writer) *Buffer {
	return &Buffer{out: out, limit: bufferBytes, writing: new(sync.Mutex)}
}

// Write queues or drops a line, and never fails.
func (b *Buffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.full = b.full || b.size >= b.limit; b.full {
		b.drop(1)
		return len(line), nil
	}
	b.queue(line)
	return len(line), nil
}

// reserve writes to a buffer even while it is full, up to twice its limit.
type reserve struct{ buffer *Buffer }

func (r reserve) Write(line []byte) (int, error) {
	b := r.buffer
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size < 2*b.limit {
		b.queue(line)
	} else {
		b.drop(1)
	}
	return len(line), nil
}

func (b *Buffer) queue(line []byte) {
	b.lines, b.size = append(b.lines, bytes.Clone(line)), b.size+len(line)
	if b.drained == nil {
		b.drained = make(chan struct{})
		// Unlike a go statement, a timer does not pass on the label that marks a
		// goroutine as the calling component's.
		time.AfterFunc(0, b.drain)
	}
}

func (b *Buffer) drop(lines int) {
	b.gap += lines
	b.drops = Drops{Lines: b.drops.Lines + lines, Ongoing: true, Last: time.Now()}
}

// drain writes until no line waits. Flush waits for it, but cannot interrupt a write.
func (b *Buffer) drain() {
	for {
		batch, lines := b.take()
		if lines == 0 {
			return
		}
		b.writing.Lock()
		_, err := b.out.Write(batch)
		b.writing.Unlock()
		if gap := b.settle(len(batch), lines, err); gap > 0 && b.onResume != nil {
			b.onResume(gap)
		}
	}
}

// take removes the next lines to write. A file gets several at a time, so that one
// goroutine keeps up with many. Any other writer may rely on one line for each call.
func (b *Buffer) take() (batch []byte, lines int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.lines) == 0 {
		close(b.drained)
		b.lines, b.drained = nil, nil
		return nil, 0
	}
	_, isFile := b.out.(*os.File)
	batch, lines = b.lines[0], 1
	for ; isFile && lines < len(b.lines) && len(batch)+len(b.lines[lines]) <= atomicWrite; lines++ {
		batch = append(batch, b.lines[lines]...)
	}
	clear(b.lines[:lines])
	b.lines = b.lines[lines:]
	return batch, lines
}

// settle records the outcome of a write. If that ends a gap, it returns the gap's length.
func (b *Buffer) settle(size, lines int, err error) (gap int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.size -= size
	b.full = b.full && b.size > b.limit/2
	if err != nil {
		b.drop(lines)
	} else if !b.full {
		gap, b.gap, b.drops.Ongoing = b.gap, 0, false
	}
	return gap
}

// Flush waits until every line is written, but for no more than a second.
func (b *Buffer) Flush() {
	b.mu.Lock()
	drained := b.drained
	b.mu.Unlock()
	if drained == nil {
		return
	}
	select {
	case <-drained:
	case <-time.After(flushTimeout):
	}
}

// Drops returns what has been dropped so far.
func (b *Buffer) Drops() Drops {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.drops
}
