package exits

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
)

var onLatePanic atomic.Pointer[func(component string, fault *Fault)]

// OnLatePanic sets who is told of a panic that is not the reason why its attempt
// ended, because the attempt was already ending. Nothing else would report it.
func OnLatePanic(report func(component string, fault *Fault)) { onLatePanic.Store(&report) }

func reportLate(component string, fault *Fault) {
	if report := onLatePanic.Load(); report != nil {
		(*report)(component, fault)
	}
}

// notePanic returns the fault of a panic in the calling goroutine. The scope keeps
// it until Close, when it is known whether this panic is what ended the attempt.
func (c Caller) notePanic(message, stack string) *Fault {
	fault := &Fault{Message: message, Stack: stack}
	if c.component != "" && (c.scope == nil || !c.scope.keep(fault)) {
		reportLate(c.component, fault)
	}
	return fault
}

// keep reports false if the scope has been closed.
func (s *Scope) keep(fault *Fault) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && len(s.panics) < keptErrors {
		s.panics = append(s.panics, fault)
	}
	return !s.closed
}

func (s *Scope) reportLatePanics() {
	s.mu.Lock()
	panics := s.panics
	s.panics, s.closed = nil, true
	s.mu.Unlock()
	component, _, _ := strings.Cut(s.label, "/")
	for _, fault := range panics {
		if !errors.Is(context.Cause(s.ctx), fault) {
			reportLate(component, fault)
		}
	}
}
