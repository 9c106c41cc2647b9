package hosts

import (
	_ "embed" // for the boot script
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
)

// cache is filled by .ci/make-host-root.
const cache = "/var/cache/master-test-hosts"

// DebianRoot has the files with which every host and every image begins.
const DebianRoot = cache + "/root"

const searchPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

var (
	//go:embed boot.sh
	bootScript string
	bootedPID  = regexp.MustCompile(`process (\d+) boots`)
)

// Host is a Debian machine with a disk, an address and a systemd of its own.
type Host struct {
	Name, Address string

	// owner is the test with which the host ends.
	owner   testing.TB
	network *Network
	mac     string
	disk    string
	// process is the parent of systemd, whose ID on this machine is pid.
	process *harness.Process
	pid     int
}

// Boot returns a new host once it has started. The first has the address 192.0.2.1.
func (n *Network) Boot(t testing.TB, name string) *Host {
	t.Helper()
	number := n.hosts.Add(1)
	h := &Host{
		Name: name, Address: fmt.Sprintf("192.0.2.%d", number),
		owner: t, network: n, mac: fmt.Sprintf("02:00:00:00:00:%02x", number), disk: t.TempDir(),
	}
	h.boot(t)
	return h
}

func (h *Host) boot(t testing.TB) {
	t.Helper()
	const enter = `for cgroup; do echo $$ >"$cgroup/cgroup.procs"; done
exec unshare --cgroup --ipc --mount --net --pid --uts --kill-child sh -c "$0"`
	command := exec.Command("sh", append([]string{"-ec", enter, bootScript}, newCgroups(h.owner)...)...)
	command.Env = []string{
		searchPath, "NAME=" + h.Name, "DEBIAN=" + DebianRoot, "DISK=" + h.disk,
		"ADDRESS=" + h.Address, "MAC=" + h.mac, "GATEWAY=" + Gateway,
		"LAN=" + h.network.namespace, fmt.Sprintf("PORT=port%d", h.network.ports.Add(1)),
	}
	process := harness.Launch(h.owner, command)
	harness.Eventually(t, h.Name+" to boot", func() error {
		process.RequireAlive()
		match := bootedPID.FindStringSubmatch(process.Log())
		if match == nil {
			return fmt.Errorf("it has printed %q", process.Log())
		}
		h.pid, _ = strconv.Atoi(match[1])
		// Until then, a command would see this machine's files.
		program, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", h.pid))
		return harness.Unless(string(program) == "systemd\n", "its first process is %q (%v)", program, err)
	})
	h.process = process
	h.owner.Cleanup(func() {
		if h.process == process && h.owner.Failed() {
			h.logJournal()
		}
	})
	harness.Eventually(t, h.Name+" to start its services", func() error {
		state := h.Try(t, "systemctl", "is-system-running")
		return harness.Unless(state.Stdout == "running\n" || state.Stdout == "degraded\n", "%+v", state)
	})
}

// Reboot shuts the host down in order and boots it again. Only its disk is kept.
func (h *Host) Reboot(t testing.TB) {
	t.Helper()
	// systemd takes SIGRTMIN+4 for `systemctl poweroff`, which could be killed before it returned.
	const powerOff = syscall.Signal(38)
	harness.Must(t, syscall.Kill(h.pid, powerOff))
	h.process.Wait()
	h.boot(t)
}

func (h *Host) logJournal() {
	for _, unit := range []string{"master", "kubelet", "containerd"} {
		// A unit that the host does not have prints nothing.
		if log, _ := h.Command("journalctl", "--quiet", "--output=cat", "--lines=40", "--unit", unit).Output(); len(log) > 0 {
			h.owner.Logf("journal of %s on %s:\n%s", unit, h.Name, log)
		}
	}
}

// Command prepares a command to run on the host, as root.
func (h *Host) Command(words ...string) *exec.Cmd {
	enter := []string{"--target", strconv.Itoa(h.pid), "--cgroup", "--ipc", "--mount", "--net", "--pid", "--uts", "--"}
	command := exec.Command("nsenter", append(enter, words...)...)
	command.Env = []string{searchPath, "HOME=/root"}
	return command
}

// Try runs a command that may fail.
func (h *Host) Try(t testing.TB, words ...string) harness.Result {
	t.Helper()
	return harness.Finish(t, h.Command(words...))
}

// Run runs a command that must succeed, and returns its output.
func (h *Host) Run(t testing.TB, words ...string) string {
	t.Helper()
	return mustSucceed(t, h.Command(words...))
}

// Shell runs a script that must succeed, and returns its output.
func (h *Host) Shell(t testing.TB, script string) string {
	t.Helper()
	return h.Run(t, "sh", "-ec", script)
}

// Write replaces a file on the host in one step, and makes its directory.
func (h *Host) Write(t testing.TB, path, content string) {
	t.Helper()
	h.put(t, path, strings.NewReader(content), 0o644)
}

// Copy is like Write, for one of this machine's files. It keeps the file's mode.
func (h *Host) Copy(t testing.TB, path, source string) {
	t.Helper()
	file, err := os.Open(source)
	harness.Must(t, err)
	defer file.Close()
	info, err := file.Stat()
	harness.Must(t, err)
	h.put(t, path, file, info.Mode().Perm())
}

// put writes from inside the host, where a symbolic link cannot lead to this machine's files.
func (h *Host) put(t testing.TB, path string, content io.Reader, mode os.FileMode) {
	t.Helper()
	const script = `mkdir -p "${1%/*}/"; cat >"$1.new"; chmod "$2" "$1.new"; mv "$1.new" "$1"`
	command := h.Command("sh", "-ec", script, "sh", path, fmt.Sprintf("%o", mode))
	command.Stdin = content
	mustSucceed(t, command)
}

// Isolate keeps the host from opening connections to other hosts, pods and
// Services until it reboots. It still answers connections from them.
func (h *Host) Isolate(t testing.TB) {
	t.Helper()
	h.Shell(t, "iptables --append OUTPUT ! --out-interface lo --match conntrack --ctstate NEW --jump REJECT")
}

func mustSucceed(t testing.TB, command *exec.Cmd) string {
	t.Helper()
	result := harness.Finish(t, command)
	if result.Code != 0 {
		t.Fatalf("%s: exit %d\n%s%s", command, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
