package hosts

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/master/master/test/harness"
)

// Gateway is the address of every host's default route, and of the registry.
// It has no route that leads out of the network.
const Gateway = "192.0.2.254"

const networkSetUp = `
ip link set lo up
ip link add lan address 02:00:00:00:00:fe type bridge
ip address add ` + Gateway + `/24 dev lan
ip link set lan up
cd /proc/sys/net/ipv4
echo 1 >ip_forward
echo 0 | tee conf/all/send_redirects conf/lan/send_redirects
# Without a rate limit, what leads nowhere is always refused at once.
echo 0 >icmp_ratemask
echo set up
exec sleep infinity
`

// Network is a switch, a gateway and an image registry.
type Network struct {
	*registry
	namespace    string
	hosts, ports atomic.Int64
}

// NewNetwork returns a network that has no hosts yet.
func NewNetwork(t testing.TB) *Network {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Fatal("this test boots hosts; run it as root")
	}
	if _, err := os.Stat(cache + "/stamp"); err != nil {
		t.Fatalf("the hosts' Debian root is missing; run .ci/install-programs as root: %v", err)
	}
	holder := harness.Launch(t, exec.Command("unshare", "--net", "sh", "-ec", networkSetUp))
	holder.AwaitLog("set up")
	n := &Network{namespace: fmt.Sprintf("/proc/%d/ns/net", holder.PID())}
	listener, err := inNamespace(n.namespace, func() (net.Listener, error) { return net.Listen("tcp", registryAddress) })
	harness.Must(t, err)
	n.registry = serveRegistry(t, listener)
	return n
}

// Command prepares one of this machine's programs to run at the gateway, as if
// on an administrator's laptop. It sees this machine's files.
func (n *Network) Command(words ...string) *exec.Cmd {
	command := exec.Command("nsenter", append([]string{"--net=" + n.namespace, "--"}, words...)...)
	command.Env = append(os.Environ(), "NO_PROXY=*", "no_proxy=*")
	return command
}

// Dial connects from the gateway to an IP address and port.
func (n *Network) Dial(ctx context.Context, protocol, address string) (net.Conn, error) {
	// The dialer would look a name up in other goroutines, which are outside the namespace.
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("%s is not an IP address and a port", address)
	}
	return inNamespace(n.namespace, func() (net.Conn, error) { return new(net.Dialer).DialContext(ctx, protocol, address) })
}

// Route makes the gateway send a range of addresses to a host.
func (n *Network) Route(t testing.TB, cidr string, via *Host) {
	t.Helper()
	mustSucceed(t, n.Command("ip", "route", "replace", cidr, "via", via.Address))
}

// inNamespace opens a socket in a network namespace, where the socket then stays.
func inNamespace[Socket any](namespace string, open func() (Socket, error)) (socket Socket, err error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	outside, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return socket, err
	}
	defer outside.Close()
	inside, err := os.Open(namespace)
	if err != nil {
		return socket, err
	}
	defer inside.Close()
	if err := unix.Setns(int(inside.Fd()), unix.CLONE_NEWNET); err != nil {
		return socket, err
	}
	// The thread cannot be discarded instead, because the hosts that it started would end with it.
	defer func() {
		if err := unix.Setns(int(outside.Fd()), unix.CLONE_NEWNET); err != nil {
			panic(err)
		}
	}()
	return open()
}
