// Package signals catches signals from the first moments of the process.
//
// Kubernetes' packages take a good part of a second to initialise before main
// runs, and a signal in that time would kill the process. This package imports
// so little that Go initialises it ahead of them.
package signals

import (
	"os"
	"os/signal"
	"syscall"
)

var (
	// Stop receives SIGINT and SIGTERM.
	Stop = make(chan os.Signal, 1)
	// Hangup receives SIGHUP.
	Hangup = make(chan os.Signal, 1)
)

func init() {
	signal.Notify(Stop, os.Interrupt, syscall.SIGTERM)
	signal.Notify(Hangup, syscall.SIGHUP)
}

// Release gives signals their usual effect again, including any already caught.
func Release() {
	for _, caught := range []chan os.Signal{Stop, Hangup} {
		signal.Stop(caught)
		select {
		case pending := <-caught:
			_ = syscall.Kill(os.Getpid(), pending.(syscall.Signal)) // a process may always signal itself
		default:
		}
	}
}
