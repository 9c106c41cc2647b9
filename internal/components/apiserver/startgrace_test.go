package apiserver

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/master/master/internal/upstream/exits"
)

func TestOnlyARestartWaitsForTheStart(t *testing.T) {
	restart := errors.New("restart requested")
	for name, c := range map[string]struct {
		cause            error
		startTakes, want time.Duration
	}{
		"restart while running":  {restart, 0, 0},
		"restart while starting": {restart, time.Second, time.Second},
		"start that hangs":       {restart, time.Hour, startGrace},
		"shutdown":               {context.Canceled, time.Second, 0},
		"failed hook":            {&exits.Fault{Fatal: true}, time.Second, 0},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				attempt, end := context.WithCancelCause(t.Context())
				ctx, started, cancel := withStartGrace(attempt)
				defer cancel()
				defer time.AfterFunc(c.startTakes, started).Stop()
				began := time.Now()
				end(c.cause)
				<-ctx.Done()
				if took := time.Since(began); took != c.want || !errors.Is(context.Cause(ctx), c.cause) {
					t.Errorf("the server was stopped after %s, by %v", took, context.Cause(ctx))
				}
			})
		})
	}
}
