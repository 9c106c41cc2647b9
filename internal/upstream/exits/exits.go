// Package exits turns upstream's ways of ending the process into the failure
// of the one component responsible.
//
// Upstream ends the process through klog.OsExit, or by panicking again in
// utilruntime.HandleCrash. Neither identifies the component. So each attempt runs
// under a pprof label, which every goroutine inherits from its creator, and our
// hooks read the label of the failing goroutine.
package exits

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// Fault is a contained panic or fatal error.
type Fault struct {
	// Fatal is true for a klog exit and false for a panic.
	Fatal   bool
	Message string
	Stack   string
}

func (f *Fault) Error() string {
	if f.Fatal {
		return "fatal error: " + f.Message
	}
	return "panic: " + f.Message
}

// Install hooks klog and utilruntime for the life of the process. It logs a
// warning if the hooks cannot work, so call it after the log is set up.
var Install = sync.OnceFunc(func() { install(labelsSetting) })

func install(godebug string) {
	enableLabels(godebug)
	klog.OsExit = containExit
	// ReallyCrash stays true. If it were false, a post-start hook that panics would count
	// as a success, and a Filter plugin's panic would be reported as "no nodes available".
	utilruntime.PanicHandlers = append([]func(context.Context, any){containPanic}, utilruntime.PanicHandlers...)
}

var beforeExit atomic.Pointer[func()]

// BeforeExit sets the function to call before a klog exit, or a panic that utilruntime sees, ends the process.
func BeforeExit(flush func()) { beforeExit.Store(&flush) }

func flushLog() {
	if flush := beforeExit.Load(); flush != nil {
		(*flush)()
	}
}

func containExit(code int) {
	who := Current()
	if who.component == "" {
		flushLog()
		os.Exit(code)
	}
	if who.scope != nil {
		who.scope.fail(&Fault{Fatal: true, Message: who.scope.lastError(who.goroutine, code), Stack: string(debug.Stack())})
	}
	runtime.Goexit()
}

func containPanic(_ context.Context, value any) {
	who, stack := Current(), string(debug.Stack())
	// net/http recovers from a handler's panic, so only that request fails.
	if servesRequest(stack) {
		return
	}
	if who.component == "" {
		flushLog()
		return
	}
	who.Fail(who.notePanic(fmt.Sprint(value), stack))
	runtime.Goexit()
}

func servesRequest(stack string) bool {
	return strings.Contains(stack, "net/http.HandlerFunc.ServeHTTP(") ||
		strings.Contains(stack, "k8s.io/apiserver/pkg/server/filters.")
}

// Go runs fn in a new goroutine and delivers exactly one result, even if fn
// panics or a hook ends its goroutine.
func Go(fn func() error) <-chan error {
	result := make(chan error, 1)
	go func() {
		var err error
		returned := false
		defer func() {
			if value := recover(); value != nil {
				err = Current().notePanic(fmt.Sprint(value), string(debug.Stack()))
			} else if !returned {
				err = interrupted()
			}
			result <- err
		}()
		err = fn()
		returned = true
	}()
	return result
}

// interrupted explains why the calling goroutine is unwinding without a panic.
func interrupted() error {
	if scope := Current().scope; scope != nil && scope.ctx.Err() != nil {
		return context.Cause(scope.ctx)
	}
	return &Fault{Fatal: true, Message: "goroutine exited", Stack: string(debug.Stack())}
}
