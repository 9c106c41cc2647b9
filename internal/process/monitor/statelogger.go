package monitor

import (
	"errors"
	"log/slog"
	"time"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/upstream/exits"
)

// After a component has been ready this long, its next failure is logged in full.
const recoveryTime = 30 * time.Second

// stateLogger logs each change of a component's state.
type stateLogger struct {
	log       *slog.Logger
	histories map[string]*history
}

type history struct {
	state supervisor.State
	since time.Time
	// lastError and failures describe the current run of identical failures.
	lastError string
	failures  int
}

func newStateLogger(log *slog.Logger) *stateLogger {
	return &stateLogger{log: log, histories: map[string]*history{}}
}

func (l *stateLogger) observe(event supervisor.Event) {
	status := event.Status
	log := l.log.With(logging.ComponentKey, status.Name)
	h := l.histories[status.Name]
	if h == nil {
		h = &history{}
		l.histories[status.Name] = h
	}
	changed := h.state != status.State
	if changed && h.state.Ready() && time.Since(h.since) > recoveryTime {
		h.lastError, h.failures = "", 0
	}
	h.state, h.since = status.State, status.Since

	switch {
	case event.Stuck != "":
		log.Error("Would not stop; it is left behind and can no longer write", logging.StackKey, event.Stuck)
	case event.Failure != nil:
		h.fail(log, event)
	case event.Restart == supervisor.ReasonRequested || event.Restart == supervisor.ReasonReconfigured:
		h.lastError, h.failures = "", 0
		log.Info(string(status.State), "reason", string(event.Restart))
	case changed:
		h.enter(log, status)
	}
}

// fail logs a failed attempt. The log itself summarises repeats of the same error.
func (h *history) fail(log *slog.Logger, event supervisor.Event) {
	status := event.Status
	if status.LastError != h.lastError {
		h.lastError, h.failures = status.LastError, 0
	}
	h.failures++
	log = log.With("reason", string(status.LastReason), "err", status.LastError, "retryIn", time.Until(status.NextRetry).Round(10*time.Millisecond).String())
	if fault, ok := errors.AsType[*exits.Fault](event.Failure); ok && h.failures == 1 {
		log = log.With(logging.StackKey, fault.Stack)
	}
	log.Error(string(status.State))
}

func (h *history) enter(log *slog.Logger, status supervisor.Status) {
	if status.Detail != "" {
		log = log.With("detail", status.Detail)
	}
	if lease := status.Lease; lease != nil && status.State.Ready() {
		log = log.With("lease", lease.Namespace+"/"+lease.Name, "holder", lease.Holder)
	}
	// State changes during the retries of a failing component are logged only at debug level.
	if h.failures > 0 && !status.State.Ready() && status.State != supervisor.Stopped {
		log.Debug(string(status.State))
		return
	}
	log.Info(string(status.State))
}
