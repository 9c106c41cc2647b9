// Package problems holds what is wrong with a process apart from its components'
// failures, for `master status` to show.
package problems

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/master/master/internal/files/abridge"
)

// List holds at most one problem for each subject.
type List struct {
	log *slog.Logger

	mu        sync.Mutex
	bySubject map[string]string
}

// NewList returns an empty list.
func NewList(log *slog.Logger) *List { return &List{log: log, bySubject: map[string]string{}} }

// Set shows err under a subject, or clears the subject if err is nil. It reports
// whether the subject had a problem before.
func (l *List) Set(subject string, err error) (had bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_, had = l.bySubject[subject]
	delete(l.bySubject, subject)
	if err != nil {
		l.bySubject[subject] = abridge.Text(subject + ": " + err.Error())
	}
	return had
}

// Report is Set for a check that repeats. It logs a problem when it appears and when it ends.
func (l *List) Report(subject string, err error) {
	if had := l.Set(subject, err); err != nil && !had {
		l.log.Error("Problem with "+subject, "err", err.Error())
	} else if err == nil && had {
		l.log.Info("The problem with " + subject + " is over")
	}
}

// All returns the current problems in alphabetical order.
func (l *List) All() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Sorted(maps.Values(l.bySubject))
}
