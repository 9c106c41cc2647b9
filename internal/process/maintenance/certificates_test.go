package maintenance

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func TestChecksFollowAReloadedLifetime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lifetime, checks atomic.Int64
		lifetime.Store(int64(365 * 24 * time.Hour))
		ctx, cancel := context.WithCancel(t.Context())
		var running sync.WaitGroup
		defer running.Wait()
		defer cancel()
		running.Go(func() {
			checkPeriodically(ctx, func() time.Duration { return time.Duration(lifetime.Load()) }, func() { checks.Add(1) })
		})

		time.Sleep(4*time.Minute + 11*time.Second)
		if got := checks.Swap(0); got != 5 {
			t.Errorf("%d checks of a year's certificates, want one a minute", got)
		}
		// The reload comes just after a check, and issues certificates that last 30 s.
		lifetime.Store(int64(30 * time.Second))
		time.Sleep(15 * time.Second)
		if checks.Load() == 0 {
			t.Error("half of the new lifetime passed with no check")
		}
	})
}
