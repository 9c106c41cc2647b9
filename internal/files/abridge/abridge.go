// Package abridge bounds error messages. A message quotes its input, so a large
// or hostile file could otherwise flood the log, the status and the terminal.
package abridge

import (
	"errors"
	"fmt"
	"strings"
)

const (
	// MaxErrors is how many errors are shown for one file or folder.
	MaxErrors     = 50
	maxErrorBytes = 1000

	// The limits of Text leave room for the result of Join, so that its count survives.
	maxTextLines = 200
	maxLineBytes = 4000
	maxTextBytes = 64 << 10
)

// List returns the first limit messages, each shortened, and a count of the rest.
func List[T any](messages []T, limit int) []string {
	var shown []string
	for _, message := range messages[:min(len(messages), limit)] {
		shown = append(shown, shorten(fmt.Sprint(message), maxErrorBytes))
	}
	if more := len(messages) - limit; more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return shown
}

// Join is errors.Join for up to MaxErrors errors, none of which may be nil. The
// result still wraps them all.
func Join(errs []error) error {
	if len(errs) == 0 {
		return nil
	}
	return abridged{strings.Join(List(errs, MaxErrors), "\n"), errors.Join(errs...)}
}

type abridged struct {
	message string
	whole   error
}

func (a abridged) Error() string { return a.message }
func (a abridged) Unwrap() error { return a.whole }

// Text bounds a message from any source, such as one of upstream's parsers.
func Text(message string) string {
	var shown strings.Builder
	lines := 0
	for line := range strings.Lines(message) {
		if lines == maxTextLines || shown.Len() > maxTextBytes {
			fmt.Fprintf(&shown, "and %d more lines", strings.Count(strings.TrimSuffix(message, "\n"), "\n")+1-lines)
			break
		}
		shown.WriteString(shorten(line, maxLineBytes))
		lines++
	}
	return shown.String()
}

// shorten cuts out the middle, because a message begins with the place and ends with the remedy.
func shorten(message string, limit int) string {
	if len(message) <= limit {
		return message
	}
	head, tail := message[:limit*3/5], message[len(message)-limit/4:]
	return strings.ToValidUTF8(fmt.Sprintf("%s[%d bytes left out]%s", head, len(message)-len(head)-len(tail), tail), "")
}
