//go:build system

package system

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// TestSplitToAnotherHost moves etcd and the API server to a second host and back, behind
// the example's load balancer.
func TestSplitToAnotherHost(t *testing.T) {
	haproxy := requireProgram(t, "haproxy")
	network := hosts.NewNetwork(t)
	control, other := network.Boot(t, "control"), network.Boot(t, "other")
	example, err := os.ReadFile(filepath.Join(harness.Root(), "deploy", "haproxy.cfg"))
	harness.Must(t, err)
	balancer := regexp.MustCompile(`(?s) +server master-1.*`).ReplaceAllString(string(example),
		"server master "+control.Address+":6443\nserver unit "+other.Address+":6443\n")
	harness.Launch(t, network.Command(haproxy, "-db", "-f", harness.WriteFile(t, filepath.Join(t.TempDir(), "haproxy.cfg"), balancer)))

	const settings = "endpoint: " + hosts.Gateway + ":6443\n"
	control.InstallMaster(t, settings)
	other.InstallMaster(t, "")
	other.Copy(t, "/usr/local/bin/etcd", harness.Build(t, harness.StockEtcd))
	control.StartMaster(t)
	control.Shell(t, "master kubeconfig ada --group system:masters > /root/ada.kubeconfig")
	config := control.ClientConfig(t, "/root/ada.kubeconfig")
	config.QPS, config.Burst = 30, 1
	client, ledger := kubernetes.NewForConfigOrDie(config), &harness.Ledger{}
	ledger.Load(t, client)

	split := func(component, service string, args ...string) {
		dir := "/var/lib/units/" + component
		control.Run(t, append([]string{"master", "split", component, "--address", other.Address, "--output", dir}, args...)...)
		unpack := other.Command("tar", "-C", "/", "-x")
		unpack.Stdin = strings.NewReader(control.Run(t, "tar", "-C", "/", "-c", dir[1:]))
		harness.Must(t, unpack.Run())
		other.Shell(t, "cp "+dir+"/*.service /etc/systemd/system/; systemctl enable --now --no-block "+service)
	}
	reloadWithout := func(components string) {
		control.ConfigureMaster(t, settings+"without: ["+components+"]")
		control.Run(t, "systemctl", "reload", "master")
	}
	unnoticed := func(change func()) {
		t.Helper()
		if failures := ledger.During(t, change).Failures; len(failures) > 0 {
			t.Errorf("%d requests failed: %v", len(failures), failures[0])
		}
	}

	split("etcd", "kube-etcd", "--stock")
	reloadWithout("etcd")
	control.Run(t, "master", "wait")
	unnoticed(func() {
		split("apiserver", "master-apiserver")
		reloadWithout("etcd, apiserver")
	})
	// The API now needs nothing on the master's host.
	unnoticed(func() { control.Run(t, "systemctl", "restart", "master") })
	control.Run(t, "master", "wait", "--require-leaders")

	unnoticed(func() {
		reloadWithout("etcd")
		other.Run(t, "systemctl", "disable", "--now", "master-apiserver")
	})
	harness.Contains(t, control.Run(t, "master", "retire", "/var/lib/units/apiserver"), "another host")
	reloadWithout("")
	other.Run(t, "systemctl", "disable", "--now", "kube-etcd")
	control.Run(t, "master", "retire", "/var/lib/units/etcd")
	ledger.AwaitMore(t)
	ledger.Check(t, client)
}
