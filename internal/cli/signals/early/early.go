// Package early catches signals from the first moments of the process. Only a
// main package may import it, and that program must call start.Main.
//
// Kubernetes' packages take a good part of a second to initialise before main
// runs, and a signal in that time would kill the process. This package imports so
// little that Go initialises it before them.
package early

import "github.com/master/master/internal/cli/signals"

func init() { signals.Catch() }
