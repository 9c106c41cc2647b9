package harness

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

const logTailLines = 120

// Process is a program running in the background.
type Process struct {
	t       testing.TB
	command *exec.Cmd
	logFile string
	exited  chan struct{}
}

// Launch starts a command. It is killed when the test ends, and its log is shown
// if the test has failed.
func Launch(t testing.TB, command *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, command: command, logFile: filepath.Join(t.TempDir(), "log"), exited: make(chan struct{})}
	log, err := os.Create(p.logFile)
	Must(t, err)
	defer log.Close()
	if command.Stderr == nil {
		command.Stdout, command.Stderr = log, log
	}
	// A test that times out runs no clean-up.
	command.SysProcAttr = cmp.Or(command.SysProcAttr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL})
	Must(t, command.Start())
	go func() {
		defer close(p.exited)
		_ = command.Wait() // Wait reads the outcome from ProcessState
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			lines := strings.Split(p.Log(), "\n")
			t.Logf("log of %s:\n%s", command, strings.Join(lines[max(0, len(lines)-logTailLines):], "\n"))
		}
	})
	return p
}

// PID is the process's ID.
func (p *Process) PID() int { return p.command.Process.Pid }

// Log is all that the process has printed.
func (p *Process) Log() string {
	log, err := os.ReadFile(p.logFile)
	Must(p.t, err)
	return string(log)
}

// AwaitLog waits until the process has printed text.
func (p *Process) AwaitLog(text string) {
	p.t.Helper()
	Eventually(p.t, "the log to say "+text, func() error {
		found := strings.Contains(p.Log(), text)
		if !found {
			p.RequireAlive()
		}
		return Unless(found, "it does not")
	})
}

// RequireAlive ends the test if the process has exited.
func (p *Process) RequireAlive() {
	p.t.Helper()
	select {
	case <-p.exited:
		p.t.Fatalf("the process has ended: %s", p.command.ProcessState)
	default:
	}
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	Must(p.t, p.command.Process.Signal(signal))
}

// Wait returns the exit code, or -1 after death by a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Timeout):
		p.t.Fatalf("%s did not exit", p.command)
	}
	return p.command.ProcessState.ExitCode()
}

// Stop sends SIGTERM and requires a clean exit.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if p.Wait() != 0 {
		p.t.Fatalf("SIGTERM ended the process with %s", p.command.ProcessState)
	}
}

// Terminate sends SIGTERM, unless the process has ended by itself, and accepts any exit.
func (p *Process) Terminate() {
	p.t.Helper()
	_ = p.command.Process.Signal(syscall.SIGTERM) // it may have exited
	p.Wait()
}

// Kill ends the process as `kill -9` does.
func (p *Process) Kill() {
	_ = p.command.Process.Kill() // it may have exited
	<-p.exited
}
