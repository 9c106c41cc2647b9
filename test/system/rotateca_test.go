//go:build system

package system

import (
	"strings"
	"testing"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// TestRotateCAUnderKubelets follows docs/certificates.md, with one node that kubeadm has joined
// and one that has joined with master's files.
func TestRotateCAUnderKubelets(t *testing.T) {
	kubelet := requireProgram(t, "kubelet")
	c := hosts.NewCluster(t, "addons: {builtin: [kube-proxy]}")
	publishProbe(t, c)
	nodes := []*hosts.Host{c.AddWorker(t, "worker"), c.Control}
	joinWithFiles(t, c, c.Control, kubelet)
	c.ConnectPods(t, c.Control)
	for _, h := range nodes {
		runProbeOn(t, c, h, "on-"+h.Name)
	}
	containers := func() string {
		return c.Kubectl(t, "get", "pods", "-o", "jsonpath={.items[*].status.containerStatuses[*]['containerID','restartCount','ready']}")
	}
	before := containers()
	requireWorking := func() {
		t.Helper()
		for _, h := range nodes {
			requireLogsAndExec(t, c, "on-"+h.Name)
		}
	}

	steps := readManual(t, "certificates.md").blocks(t, "Replacing a CA", "sh")
	begin, update, finish := steps[0], steps[1], steps[2]
	script, isSSH := strings.CutPrefix(strings.TrimSpace(update), "ssh root@NODE sh < ")
	if !isSSH {
		t.Fatalf("the page updates a node with %q", update)
	}
	updateNode := func(h *hosts.Host) {
		t.Helper()
		h.Write(t, "/root/script", c.Control.Run(t, "cat", script))
		harness.Contains(t, h.Shell(t, "sh < /root/script"), "new certificates")
	}

	c.Control.Shell(t, "master kubeconfig leaked --group system:masters > /root/leaked")
	for _, name := range []string{"client", "serving", "kubelet-serving"} {
		forName := strings.NewReplacer("client", name).Replace
		harness.Contains(t, c.Control.Shell(t, forName(begin)), strings.TrimSpace(update))
		requireWorking()
		for _, h := range nodes {
			refused := c.Control.Try(t, "sh", "-c", forName(finish))
			if refused.Code == 0 || !strings.Contains(refused.Stderr, "the kubelet of "+h.Name) {
				t.Fatalf("%s: finish did not wait for %s: %+v", name, h.Name, refused)
			}
			updateNode(h)
		}
		// The kubelet answers a handshake only a moment after it has stored its certificate.
		requireWorking()
		if name == "client" {
			requireSessionEnds(t, c.Control, func() { c.Control.Shell(t, finish) })
		} else {
			c.Control.Shell(t, forName(finish))
		}
		requireWorking()
	}

	// One more run of the script takes the old CAs off the nodes.
	for _, h := range nodes {
		updateNode(h)
	}
	if count := c.Control.Shell(t, "cat /etc/kubelet/client-ca.crt /etc/kubelet/ca.crt | grep -c BEGIN"); count != "2\n" {
		t.Errorf("the node has %s CAs in two files", count)
	}
	requireWorking()
	if after := containers(); after != before {
		t.Errorf("the containers were %s, and are %s", before, after)
	}
	// New pods show that each kubelet still hears from the API server.
	for _, h := range nodes {
		runProbeOn(t, c, h, "after-"+h.Name)
	}
}

// requireSessionEnds opens an upgraded connection with the leaked certificate, which revoke must end.
func requireSessionEnds(t *testing.T, h *hosts.Host, revoke func()) {
	t.Helper()
	h.Shell(t, "systemd-run --unit session master kubectl --kubeconfig /root/leaked port-forward on-worker :9")
	isOpen := func() bool { return h.Try(t, "systemctl", "is-active", "session").Code == 0 }
	harness.Eventually(t, "the session to open", func() error {
		log := h.Run(t, "journalctl", "--unit", "session")
		return harness.Unless(strings.Contains(log, "Forwarding from") && isOpen(), "%s", log)
	})
	revoke()
	harness.Eventually(t, "the session to end", func() error { return harness.Unless(!isOpen(), "it is open") })
}
