//go:build system

package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/test/harness"
)

// The master is frozen rather than killed: its port still accepts connections,
// so only the example's health check can take it out.
func TestLoadBalancerExample(t *testing.T) {
	haproxy := requireProgram(t, "haproxy")
	example, err := os.ReadFile(filepath.Join(harness.Root(), "deploy", "haproxy.cfg"))
	harness.Must(t, err)
	endpoint := harness.Loopback(harness.Port(t))
	config := strings.Replace(string(example), "bind :6443", "bind "+endpoint, 1)
	var masters []*harness.Master
	for i := range 3 {
		m := harness.New(t)
		args := []string{"api", "--endpoint", endpoint, "--peer-port", strconv.Itoa(harness.Port(t))}
		if i > 0 {
			args = append(args, "--join", m.Write("join.yaml", masters[i-1].CLI("member", "invite")))
		}
		m.StartReady(args...)
		masters, config = append(masters, m), strings.Replace(config, fmt.Sprintf("192.0.2.%d:6443", i+1), harness.Loopback(m.SecurePort), 1)
	}
	if strings.Contains(config, ":6443") {
		t.Fatalf("an address of the example was not replaced:\n%s", config)
	}
	harness.Launch(t, exec.Command(haproxy, "-db", "-f", masters[0].Write("haproxy.cfg", config)))

	client := kubernetes.NewForConfigOrDie(harness.Config(t, masters[0].Kubeconfig("ada", "system:masters")))
	var ledger harness.Ledger
	stop := ledger.Load(t, client)
	ledger.AwaitMore(t)
	masters[0].Signal(syscall.SIGSTOP)
	ledger.AwaitMore(t)
	stop()
	ledger.Check(t, client)
}
