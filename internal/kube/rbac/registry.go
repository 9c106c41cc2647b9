package rbac

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/rest"
)

const (
	// A write that failed is retried after firstRetry, doubling up to maxRetry.
	firstRetry = 250 * time.Millisecond
	maxRetry   = 5 * time.Second
	// reportAfter is how long writes must fail before that is a problem.
	reportAfter = 2 * time.Second
	// auditInterval is how often to look for a deletion that Recheck has not announced.
	auditInterval = 5 * time.Minute
)

// Registry holds the grants that are in force in one process. The process's API server
// honours them directly, so that a start never depends on a write that admission can
// refuse. Their objects are still written, for split units and other API servers.
type Registry struct {
	report func(subject string, err error)

	mu   sync.RWMutex
	held []*holding
}

type holding struct {
	Grant
	recheck chan struct{}
}

// NewRegistry returns an empty registry. report is told why a grant's objects cannot be
// written, and nil once that is over.
func NewRegistry(report func(subject string, err error)) *Registry { return &Registry{report: report} }

// Hold puts a grant in force until release is called, and writes its objects in the
// background. It waits no longer than wait for the first try, whatever the outcome.
func (r *Registry) Hold(ctx context.Context, grant Grant, admin *rest.Config, wait time.Duration) (release func()) {
	h := &holding{Grant: grant, recheck: make(chan struct{}, 1)}
	r.mu.Lock()
	r.held = append(r.held, h)
	r.mu.Unlock()

	ctx, cancel := context.WithCancel(ctx)
	waiting, tried := context.WithTimeout(ctx, wait)
	defer tried()
	var keeping sync.WaitGroup
	keeping.Go(func() { r.keep(ctx, h, admin, tried) })
	<-waiting.Done()

	return func() {
		cancel()
		keeping.Wait()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.held = slices.DeleteFunc(r.held, func(other *holding) bool { return other == h })
	}
}

// Of returns the grants that a user holds now.
func (r *Registry) Of(user string) []Grant {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var grants []Grant
	for _, h := range r.held {
		if h.User == user {
			grants = append(grants, h.Grant)
		}
	}
	return grants
}

// Recheck has the missing objects of every grant created again.
func (r *Registry) Recheck() {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, h := range r.held {
		select {
		case h.recheck <- struct{}{}:
		default:
		}
	}
}

// keep writes a grant's objects until ctx ends, and calls tried after each try. After one
// success it only replaces missing objects, so that masters of two versions do not keep
// overwriting each other's rules.
func (r *Registry) keep(ctx context.Context, h *holding, admin *rest.Config, tried func()) {
	subject := "the RBAC objects of " + h.Name
	defer r.report(subject, nil)
	update, retry, failingSince := true, firstRetry, time.Now()
	for {
		err := Write(ctx, admin, h.Objects(), update)
		tried()
		pause, recheck := auditInterval, h.recheck
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			update, retry = false, firstRetry
			r.report(subject, nil)
		default:
			pause, retry, recheck = retry, min(2*retry, maxRetry), nil
			if time.Since(failingSince) >= reportAfter {
				r.report(subject, fmt.Errorf("%w\nallow that write, which master retries; its own API server needs no roles or bindings of ours, but split units do", err))
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-recheck:
		case <-time.After(pause):
		}
		if err == nil {
			failingSince = time.Now()
		}
	}
}
