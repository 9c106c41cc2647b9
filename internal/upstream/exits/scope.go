package exits

import (
	"bytes"
	"context"
	"fmt"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	labelKey = "master"
	// keptErrors is large enough that other goroutines' errors do not displace the
	// error that a goroutine logs just before it exits.
	keptErrors = 32
)

var (
	scopes      sync.Map // The keys are labels, and the values are *Scope.
	lastScopeID atomic.Uint64
	stackHeader = regexp.MustCompile(`^goroutine (\d+) .*"?` + labelKey + `"?: "?(([a-z0-9-]+)/\d+)`)
)

// Scope groups the goroutines of one attempt of a component.
type Scope struct {
	label string
	ctx   context.Context
	fail  context.CancelCauseFunc

	mu     sync.Mutex
	errors []loggedError
	panics []*Fault
	closed bool
}

type loggedError struct{ goroutine, message string }

// NewScope returns a scope that hands contained faults to fail, which must
// cancel ctx. After Close, a fault only ends the goroutine that raised it, so
// a goroutine left over from an ended attempt cannot fail the next attempt.
func NewScope(ctx context.Context, component string, fail context.CancelCauseFunc) *Scope {
	scope := &Scope{label: component + "/" + strconv.FormatUint(lastScopeID.Add(1), 10), ctx: ctx, fail: fail}
	scopes.Store(scope.label, scope)
	return scope
}

// Go runs fn within the scope. Goroutines that fn starts belong to the scope too.
func (s *Scope) Go(fn func(context.Context) error) <-chan error {
	return Go(func() error {
		// pprof.Do is not used, because the label must stay while the goroutine unwinds.
		ctx := pprof.WithLabels(s.ctx, pprof.Labels(labelKey, s.label))
		pprof.SetGoroutineLabels(ctx)
		return fn(ctx)
	})
}

// Close ends the scope.
func (s *Scope) Close() {
	scopes.Delete(s.label)
	s.reportLatePanics()
}

// Stacks describes the scope's live goroutines.
func (s *Scope) Stacks() string {
	var profile bytes.Buffer
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // Writing to a bytes.Buffer cannot fail.
	records := slices.DeleteFunc(strings.Split(profile.String(), "\n\n"), func(record string) bool {
		return !strings.Contains(record, strconv.Quote(s.label))
	})
	return strings.Join(records, "\n\n")
}

func (s *Scope) lastError(goroutine string, exitCode int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, logged := range slices.Backward(s.errors) {
		if logged.goroutine == goroutine {
			return logged.message
		}
	}
	return fmt.Sprintf("exit with status %d", exitCode)
}

// Caller identifies the attempt that a goroutine belongs to.
type Caller struct {
	goroutine string
	component string
	scope     *Scope
}

// Current identifies the calling goroutine. It costs a stack trace.
func Current() Caller {
	var header [256]byte
	match := stackHeader.FindSubmatch(header[:runtime.Stack(header[:], false)])
	if match == nil {
		return Caller{}
	}
	caller := Caller{goroutine: string(match[1]), component: string(match[3])}
	if scope, ok := scopes.Load(string(match[2])); ok {
		caller.scope = scope.(*Scope)
	}
	return caller
}

// Component returns the name of the caller's component, or "" if the caller has none.
func (c Caller) Component() string { return c.component }

// Ending reports whether the caller's attempt has been told to stop.
func (c Caller) Ending() bool {
	return c.component != "" && (c.scope == nil || c.scope.ctx.Err() != nil)
}

// Fail ends the caller's attempt, if it has one.
func (c Caller) Fail(err error) {
	if c.scope != nil {
		c.scope.fail(err)
	}
}

// NoteError remembers an error that the caller logs. If the caller exits next,
// the error is reported as the cause, because klog.OsExit gets only a status code.
func (c Caller) NoteError(message string) {
	if c.scope == nil {
		return
	}
	c.scope.mu.Lock()
	defer c.scope.mu.Unlock()
	kept := c.scope.errors[max(0, len(c.scope.errors)-keptErrors+1):]
	c.scope.errors = append(slices.Clone(kept), loggedError{c.goroutine, message})
}
