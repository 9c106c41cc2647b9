//go:build system

package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
)

const cniPlugins = "/usr/lib/cni"

// inOwnNamespaces reports whether the test has a network, mounts and processes
// of its own. If not, it runs the test again with them, and takes on the result.
func inOwnNamespaces(t *testing.T) bool {
	const inside = "MASTER_TEST_IN_NAMESPACES"
	if os.Getenv(inside) != "" && os.Getpid() == 1 {
		return true
	}
	if os.Geteuid() != 0 {
		t.Fatal("this test runs containers; run it as root")
	}
	defer removeNewCgroups(t, containerCgroups())
	command := exec.Command(requireProgram(t, "unshare"), "--net", "--mount", "--pid", "--ipc", "--fork", "--mount-proc", "--kill-child",
		os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=15m")
	command.Env = append(os.Environ(), inside+"=1", "TMPDIR="+t.TempDir())
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := command.CombinedOutput()
	t.Logf("%s", output)
	harness.Must(t, err)
	return false
}

// containerCgroups lists those that containerd makes, each before its parent.
// They are the one thing that outlives the namespaces.
func containerCgroups() (paths []string) {
	for _, pattern := range []string{"k8s.io/*", "*/k8s.io/*", "k8s.io", "*/k8s.io"} {
		found, _ := filepath.Glob("/sys/fs/cgroup/" + pattern)
		paths = append(paths, found...)
	}
	return paths
}

func removeNewCgroups(t *testing.T, before []string) {
	for _, path := range containerCgroups() {
		if info, err := os.Stat(path); err == nil && info.IsDir() && !slices.Contains(before, path) {
			if err := syscall.Rmdir(path); err != nil {
				t.Logf("%s is left behind: %v", path, err)
			}
		}
	}
}

// nodeSetUp gives a node a file system of its own. Its arguments are an empty
// directory, the node's name and its address.
const nodeSetUp = `
set -e
mount -t tmpfs tmpfs "$1"
for dir in etc usr opt; do
	mkdir "$1/$dir" "$1/$dir.work"
	mount -t overlay overlay -o "lowerdir=/$dir,upperdir=$1/$dir,workdir=$1/$dir.work" "/$dir"
done
for dir in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$dir"; done

# The kubelet would set these for the whole machine, so it is shown the values that it wants.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p "$1")
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

hostname "$2"
rm -rf /etc/hosts /etc/resolv.conf /etc/cni /etc/kubelet
echo "$3 $2" >/etc/hosts
touch /etc/resolv.conf
ip link set lo up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo set up
exec sleep 3600
`

// These settings are needed only to run inside a test. Master's files are used unchanged.
const (
	containerdSettings = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + probeImage + `"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.bin_dir = "` + cniPlugins + `"
`
	kubeletSettings = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
protectKernelDefaults: true
cgroupDriver: cgroupfs
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
failCgroupV1: false
nodeStatusUpdateFrequency: 2s
`
)

// nodeHost is a machine made of namespaces.
type nodeHost struct {
	t             *testing.T
	name, address string
	pid           string
}

// newNodeHost shares the test's network, which is the master's, unless options have --net.
func newNodeHost(t *testing.T, name, address string, options ...string) *nodeHost {
	holder := harness.Launch(t, exec.Command("unshare", append(options, "--mount", "--uts", "sh", "-c", nodeSetUp, "sh", t.TempDir(), name, address)...))
	holder.AwaitLog("set up")
	return &nodeHost{t, name, address, strconv.Itoa(holder.PID())}
}

func (h *nodeHost) command(words ...string) *exec.Cmd {
	return exec.Command("nsenter", append([]string{"--target", h.pid, "--mount", "--net", "--uts", "--"}, words...)...)
}

func (h *nodeHost) run(words ...string) {
	h.t.Helper()
	if result := harness.Finish(h.t, h.command(words...)); result.Code != 0 {
		h.t.Fatalf("%s on %s: %+v", words, h.name, result)
	}
}

func (h *nodeHost) write(path, content string) {
	h.t.Helper()
	harness.WriteFile(h.t, filepath.Join("/proc", h.pid, "root", path), content)
}

func (h *nodeHost) startContainerd(imageArchive string) {
	h.t.Helper()
	h.write("/etc/containerd/config.toml", containerdSettings)
	harness.Launch(h.t, h.command("containerd")).AwaitLog("containerd successfully booted")
	h.run("ctr", "--namespace", "k8s.io", "images", "import", imageArchive)
}

// join does what `master token create --output` says to, in place of scp and systemd.
func (h *nodeHost) join(files string) {
	h.t.Helper()
	h.run("cp", "-r", files+"/.", "/etc/kubelet")
	h.write("/etc/kubelet.d/test.conf", kubeletSettings)
	start := harness.UnitCommand(h.t, filepath.Join(files, "kubelet.service"))
	harness.Launch(h.t, h.command(append(start.Args, "--config-dir=/etc/kubelet.d")...))
}

// connectPods sets up the pod network: a bridge here, and a route to it from the peer.
func (h *nodeHost) connectPods(podCIDR string, peer *nodeHost) {
	h.t.Helper()
	peer.run("ip", "route", "add", podCIDR, "via", h.address)
	h.write("/etc/cni/net.d/10-bridge.conflist", fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "pods", "plugins": [
		{"type": "bridge", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": %q}}]}`, podCIDR))
}
