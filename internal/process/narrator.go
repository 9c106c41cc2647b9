package process

import (
	"errors"
	"log/slog"
	"time"

	"github.com/master/master/internal/logging"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
)

// After a component has been ready this long, its next failure is a new story.
const recovered = 30 * time.Second

// narrator logs each change of a component's state.
type narrator struct {
	log   *slog.Logger
	heard map[string]*story
}

type story struct {
	state supervisor.State
	since time.Time
	// lastError and failures describe the current run of identical failures.
	lastError string
	failures  int
}

func newNarrator(log *slog.Logger) *narrator { return &narrator{log: log, heard: map[string]*story{}} }

func (n *narrator) observe(event supervisor.Event) {
	status := event.Status
	log := n.log.With(logging.ComponentKey, status.Name)
	s := n.heard[status.Name]
	if s == nil {
		s = &story{}
		n.heard[status.Name] = s
	}
	changed := s.state != status.State
	if changed && s.state.Ready() && time.Since(s.since) > recovered {
		s.lastError, s.failures = "", 0
	}
	s.state, s.since = status.State, status.Since

	switch {
	case event.Stuck != "":
		log.Error("Would not stop; it is left behind and can no longer write", logging.StackKey, event.Stuck)
	case event.Failure != nil:
		s.fail(log, event)
	case event.Restart == supervisor.ReasonRequested || event.Restart == supervisor.ReasonReconfigured:
		s.lastError, s.failures = "", 0
		log.Info(string(status.State), "reason", string(event.Restart))
	case changed:
		s.enter(log, status)
	}
}

// fail relies on the log to summarise repeats of the same error.
func (s *story) fail(log *slog.Logger, event supervisor.Event) {
	status := event.Status
	if status.LastError != s.lastError {
		s.lastError, s.failures = status.LastError, 0
	}
	s.failures++
	log = log.With("reason", string(status.LastReason), "err", status.LastError, "retryIn", time.Until(status.NextRetry).Round(10*time.Millisecond).String())
	if fault, ok := errors.AsType[*exits.Fault](event.Failure); ok && s.failures == 1 {
		log = log.With(logging.StackKey, fault.Stack)
	}
	log.Error(string(status.State))
}

func (s *story) enter(log *slog.Logger, status supervisor.Status) {
	if status.Detail != "" {
		log = log.With("detail", status.Detail)
	}
	if lease := status.Lease; lease != nil && status.State.Ready() {
		log = log.With("lease", lease.Namespace+"/"+lease.Name, "holder", lease.Holder)
	}
	// The steps of a retry that keeps failing the same way are no news.
	if s.failures > 0 && !status.State.Ready() && status.State != supervisor.Stopped {
		log.Debug(string(status.State))
		return
	}
	log.Info(string(status.State))
}
