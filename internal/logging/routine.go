package logging

import (
	"slices"
	"strings"
)

// routine holds parts of the warnings and errors that upstream logs when all is
// well, and about which an operator can do nothing. They show with -v.
var routine = []string{
	"Skipping API ",
}

func isRoutine(text string) bool {
	return slices.ContainsFunc(routine, func(part string) bool { return strings.Contains(text, part) })
}
