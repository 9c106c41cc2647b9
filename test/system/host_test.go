//go:build system

package system

import (
	"os/exec"
	"testing"

	"github.com/master/master/test/harness"
)

// The first start has only loopback. For the second the host has another name,
// and an address, in a network that leads nowhere.
func TestNoNetworkAndThenANewNameAndAddress(t *testing.T) {
	t.Parallel()
	requireProgram(t, "ip")
	const script = `
run() {
	"$master" start --bind-address 0.0.0.0 --simulated-nodes 1 & process=$!
	"$master" wait --timeout 2m
	"$master" kubectl "$@"
	"$master" kubectl rollout status deployment web --timeout 2m
	"$master" status -o json
	kill $process; wait $process
}
master=$1
ip link set lo up
hostname Before.Example
run create deployment web --image=app

hostname after
ip link add outside type veth peer name beyond
ip address add 192.0.2.7/24 dev outside
ip link set outside up; ip link set beyond up
ip route add default dev outside
run --server https://192.0.2.7:6443 scale deployment web --replicas=2`
	command := exec.Command(requireProgram(t, "unshare"), "--map-root-user", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc",
		"sh", "-ec", script, "sh", harness.Build(t, harness.MasterProgram))
	command.Env = harness.New(t).Command().Env
	result := harness.Finish(t, command)
	if result.Code != 0 {
		t.Fatalf("exit %d\n%s\n%s", result.Code, result.Stdout, result.Stderr)
	}
	harness.Contains(t, result.Stdout, "deployment.apps/web scaled", `"holder": "after_`)
}
