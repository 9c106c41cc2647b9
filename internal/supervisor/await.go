package supervisor

import (
	"context"
	"fmt"
	"slices"
)

// Await reports whether the components came to satisfy ok before ctx ended.
func (s *Supervisor) Await(ctx context.Context, ok func([]Status) bool) bool {
	for ctx.Err() == nil {
		statuses, changed := s.Statuses()
		if ok(statuses) {
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}

// Find returns the status of the named component.
func Find(statuses []Status, name string) (Status, bool) {
	if i := slices.IndexFunc(statuses, func(status Status) bool { return status.Name == name }); i >= 0 {
		return statuses[i], true
	}
	return Status{}, false
}

// IsRunning reports whether the named component is in the state Running.
func (s *Supervisor) IsRunning(name string) bool {
	statuses, _ := s.Statuses()
	status, _ := Find(statuses, name)
	return status.State == Running
}

// RestartAndWait restarts a component, and returns once the new attempt is ready or has failed.
func (s *Supervisor) RestartAndWait(ctx context.Context, name string) error {
	before, err := s.Restart(name)
	if err != nil {
		return err
	}
	settled := s.Await(ctx, func(statuses []Status) bool {
		status, found := Find(statuses, name)
		switch restarted := status.Restarts > before.Restarts; {
		case !found || status.State == Stopped:
			err = ErrStopped
		case restarted && status.State == Backoff:
			err = fmt.Errorf("restarting %s: %s", name, status.LastError)
		default:
			return restarted && status.State.Ready()
		}
		return true
	})
	if !settled {
		return ctx.Err()
	}
	return err
}
