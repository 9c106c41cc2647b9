// Package suggest finds the valid name that a mistyped one was meant to be.
package suggest

import (
	"fmt"
	"strings"
)

// maxLength bounds the names that are compared. Longer input is not a typo, and
// comparing it would be slow.
const maxLength = 100

// Among returns a clause to append to an error about name: the nearest valid
// name, or all of them when they are few, or nothing.
func Among(name string, valid []string) string {
	nearest, least := "", max(2, len(name)/3)+1
	if len(name) <= maxLength {
		for _, candidate := range valid {
			if d := distance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
				nearest, least = candidate, d
			}
		}
	}
	switch {
	case nearest != "":
		return fmt.Sprintf("; did you mean %q?", nearest)
	case len(valid) > 0 && len(valid) <= 40:
		return "; choose from " + strings.Join(valid, ", ")
	default:
		return ""
	}
}

// distance is the Levenshtein distance between a and b, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			substitution := diagonal
			if a[i] != b[j] {
				substitution++
			}
			diagonal = row[j+1]
			row[j+1] = min(substitution, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
