package snapshot

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/master/master/internal/kube/noproxy"
)

const (
	commandTimeout = time.Hour
	keptOutput     = 500
)

// RunCommand runs a user's command on a snapshot, with no shell. The file's path
// replaces each argument "{}", or else comes last.
func RunCommand(ctx context.Context, words []string, file string) error {
	args := slices.Clone(words[1:])
	if !slices.Contains(args, "{}") {
		args = append(args, "{}")
	}
	for i, arg := range args {
		if arg == "{}" {
			args[i] = file
		}
	}
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, words[0], args...)
	command.Env = noproxy.UserEnviron()
	var output tail
	command.Stderr, command.WaitDelay = &output, time.Second
	// The command gets its own process group, so that cancelling it also kills its children.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	err := command.Run()
	switch {
	case command.ProcessState != nil && command.ProcessState.Success():
		return nil
	case ctx.Err() != nil:
		return fmt.Errorf("%s did not finish within %s", words[0], commandTimeout)
	default:
		// The error omits the arguments, which may contain a password.
		return fmt.Errorf("%s: %w%s", words[0], err, strings.TrimRight(": "+string(output), ": \n"))
	}
}

// tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(0, len(*t)-keptOutput):]
	return len(data), nil
}
