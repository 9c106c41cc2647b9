package component

import (
	"context"
	"sync"

	"github.com/master/master/internal/upstream/exits"
)

// Parallel runs each task in its own goroutine and waits for all of them. The
// first error or panic fails the attempt, cancels the others and is returned.
// Use it in place of a bare go statement, where a panic would end the process.
func Parallel(ctx context.Context, tasks ...func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var (
		running sync.WaitGroup
		once    sync.Once
		first   error
	)
	for _, task := range tasks {
		running.Go(func() {
			if err := <-exits.Go(func() error { return task(ctx) }); err != nil {
				once.Do(func() {
					first = err
					if ctx.Err() == nil {
						// The attempt fails immediately, so that a task that ignores cancellation cannot
						// keep the Lease.
						exits.Current().Fail(err)
					}
					cancel(err)
				})
			}
		})
	}
	running.Wait()
	return first
}
