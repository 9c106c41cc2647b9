package apiserver

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/master/master/internal/upstream/exits"
)

// startGrace is how long a server may go on starting after a restart has been requested.
// With drainTime it fits in the ten seconds that the supervisor allows.
const startGrace = 6 * time.Second

// withStartGrace returns the server's context, which ends with the attempt's. If the attempt
// is restarted before started is called, the server first gets startGrace to finish starting.
// Upstream's post-start hooks cannot be interrupted cleanly: some retry for 30 s, and hold
// the whole server in memory meanwhile, and others never return.
func withStartGrace(attempt context.Context) (ctx context.Context, started, cancel func()) {
	ctx, end := context.WithCancelCause(context.WithoutCancel(attempt))
	finished := make(chan struct{})
	context.AfterFunc(attempt, func() {
		cause := context.Cause(attempt)
		defer end(cause)
		// A shutdown does not wait, and a server with a failed hook never finishes starting.
		if _, failed := errors.AsType[*exits.Fault](cause); failed || errors.Is(cause, context.Canceled) {
			return
		}
		select {
		case <-finished:
		case <-ctx.Done():
		case <-time.After(startGrace):
		}
	})
	return ctx, sync.OnceFunc(func() { close(finished) }), func() { end(nil) }
}
