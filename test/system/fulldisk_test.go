//go:build system

package system

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/test/harness"
)

// smallDisk returns a file system of its own, which lives in the mount namespace
// of a sleeping process, and a way to run a command there.
func smallDisk(t *testing.T, size string) (inside, outside string, enter func(*exec.Cmd) *exec.Cmd) {
	nsenter := requireProgram(t, "nsenter")
	inside = t.TempDir()
	holder := harness.Launch(t, exec.Command("unshare", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o size="$1" small "$2" && echo mounted && exec sleep 600`, "sh", size, inside))
	t.Log("this needs unshare, and a system that allows user namespaces")
	holder.AwaitLog("mounted")
	return inside, fmt.Sprintf("/proc/%d/root%s", holder.PID(), inside), func(command *exec.Cmd) *exec.Cmd {
		command.Path = nsenter
		command.Args = append([]string{"nsenter", "--target", fmt.Sprint(holder.PID()), "--user", "--mount", "--preserve-credentials"}, command.Args...)
		return command
	}
}

func TestFullDisk(t *testing.T) {
	inside, outside, enter := smallDisk(t, "400m")
	m := harness.New(t)
	m.Dir = filepath.Join(outside, "data")
	start := func() {
		m.Process = harness.Launch(t, enter(m.StartCommand("--data-dir", filepath.Join(inside, "data"), "--simulated-nodes", "1")))
	}
	ballast := filepath.Join(outside, "ballast")
	leaveFree := func(want datadir.Bytes) {
		file, err := os.OpenFile(ballast, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		harness.Must(t, err)
		defer file.Close()
		free, err := datadir.FreeSpace(outside)
		harness.Must(t, err)
		if _, err := file.Write(make([]byte, free-want)); !errors.Is(err, syscall.ENOSPC) {
			harness.Must(t, err)
		}
	}
	start()
	m.AwaitReady()
	client := m.Client()
	var ledger harness.Ledger
	ledger.Load(t, client)
	ledger.AwaitMore(t)

	// When space is low, writes stop and the components lose their Leases, and later
	// everything recovers.
	leaveFree(100 << 20)
	m.AwaitProblem("too little free space")
	m.AwaitLog("lost the Lease")
	if err := ledger.Write(t.Context(), client, 10); err == nil || !strings.Contains(err.Error(), "space exceeded") {
		t.Errorf("a write to a low disk: %v", err)
	}
	ledger.Check(t, client)
	harness.Must(t, os.Remove(ballast))
	m.AwaitNoProblem("too little free space")
	ledger.AwaitMore(t)
	harness.Deploy(t, client, "web", 1)

	// When the disk is full, etcd's preallocated log runs out, because even refused
	// writes are logged.
	leaveFree(0)
	harness.Eventually(t, "the process to end", func() error {
		for range 10 {
			_ = ledger.Write(t.Context(), client, 900<<10)
		}
		return harness.Unless(strings.Contains(m.Log(), "no space left on device"), "it has not")
	})
	if code := m.Wait(); code == 0 {
		t.Error("it ended as if all were well")
	}
	start()
	if code := m.Wait(); code == 0 || !strings.Contains(m.Log(), "no space left on device") {
		t.Errorf("a start on a full disk: exit %d", code)
	}
	harness.Must(t, os.Remove(ballast))
	start()
	m.AwaitReady()
	ledger.AwaitMore(t)
	ledger.Check(t, client)
}
