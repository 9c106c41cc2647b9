package exits

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// Call runs fn outside any attempt, in a scope of its own on behalf of a
// component, which may be unnamed. It turns a panic, a fatal error or a hang into
// an error. Nothing can stop a goroutine that hangs, so that one is left behind.
func Call[T any](ctx context.Context, component string, timeout time.Duration, fn func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("did not finish within %s", timeout))
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	scope := NewScope(ctx, cmp.Or(component, "master"), fail)
	defer scope.Close()

	var result, none T
	select {
	case err := <-scope.Go(func(ctx context.Context) (err error) {
		result, err = fn(ctx)
		return err
	}):
		if err != nil {
			fail(err)
		}
		return result, context.Cause(ctx)
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
