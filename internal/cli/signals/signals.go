// Package signals holds the signals that the command line acts on.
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

// Catch starts delivering signals to Stop and Hangup. It is idempotent.
func Catch() {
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
