package exits

import (
	"context"
	"runtime/pprof"
	"strings"
)

// ComponentOf returns the component that does the work of ctx, or "" if there is none.
// It costs a stack trace only if ctx does not derive from the context of an attempt.
func ComponentOf(ctx context.Context) string {
	label, found := pprof.Label(ctx, labelKey)
	if !found {
		return Current().Component()
	}
	component, _, _ := strings.Cut(label, "/")
	return component
}
