//go:build system

package system

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// TestKubeadm follows docs/nodes.md on two hosts, with master's Debian package. The subtests
// share the cluster, in order.
func TestKubeadm(t *testing.T) {
	helm := requireProgram(t, "helm")
	deb := filepath.Join(packages(t), debName("1.2.3"))
	c := &hosts.Cluster{Network: hosts.NewNetwork(t)}
	c.PublishNodeImages(t)
	c.Publish(t, append(addonImages(t), hosts.Image{Name: "docker.io/library/nginx:latest", Cmd: []string{"nginx", "-g", "daemon off;"}})...)
	publishProbe(t, c)
	c.Control = c.Boot(t, "control")
	worker := c.Boot(t, "worker")
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := c.Control.Command("master", "kubectl", "get", "nodes,pods,events", "-A", "-o", "wide", "--request-timeout=30s").CombinedOutput()
			t.Logf("the cluster:\n%s", state)
		}
	})
	page := readNodesPage(t, c.Control, worker)

	c.Control.Copy(t, "/tmp/master.deb", deb)
	c.Control.Run(t, "apt", "install", "--yes", "/tmp/master.deb")
	c.Control.Write(t, hosts.MasterConfig, page.blocks(t, "One host", "yaml")[0])
	c.Control.InstallKubeadm(t)
	harness.Contains(t, c.Control.Shell(t, strings.Join(page.blocks(t, "One host", "sh"), "")), "Welcome to nginx")

	worker.InstallKubeadm(t)
	printJoin, _, _ := strings.Cut(strings.TrimPrefix(page.blocks(t, "Workers", "console")[0], "# "), "\n")
	worker.Shell(t, c.Control.Shell(t, printJoin))

	t.Run("logs and exec", func(t *testing.T) {
		for _, h := range []*hosts.Host{c.Control, worker} {
			runProbeOn(t, c, h, "on-"+h.Name)
			harness.Contains(t, c.Kubectl(t, "get", "node", h.Name), " Ready ", harness.KubernetesVersion(t))
		}
	})
	t.Run("taint the server", func(t *testing.T) {
		harness.Contains(t, c.Control.Shell(t, strings.Join(page.blocks(t, "Workers", "sh"), "")), "worker", "node/control tainted")
	})
	t.Run("helm", func(t *testing.T) { installChart(t, c, helm) })
	t.Run("configure", func(t *testing.T) {
		page.followSteps(t, "Configure the kubelets", `export KUBE_EDITOR='sed -i "s/^    kind: KubeletConfiguration/&\n    maxPods: 99/"';`)
		c.AwaitKubectl(t, "<99>", "get", "node", worker.Name, "-o", "jsonpath=<{.status.capacity.pods}>")
	})
	t.Run("upgrade", func(t *testing.T) {
		// A kubelet that signs its own certificate is refused, until the upgrade restores its configuration.
		worker.Shell(t, "sed -i '/^serverTLSBootstrap:/d' /var/lib/kubelet/config.yaml; systemctl restart kubelet")
		c.AwaitKubectl(t, "x509:", "logs", "on-worker")
		c.Kubectl(t, "delete", "pod", "on-worker", "--now")
		// Like the built-in metrics-server, this application now has an emptyDir, which a drain must be told to delete.
		c.Kubectl(t, "patch", "deployment", "web", "-p", `{"spec": {"template": {"spec": {"volumes": [{"name": "scratch", "emptyDir": {}}]}}}}`)
		c.Kubectl(t, "rollout", "status", "deployment/web")
		page.followSteps(t, "Upgrade a node", "")
		runProbeOn(t, c, worker, "after-the-upgrade")
		c.Kubectl(t, "delete", "pod", "after-the-upgrade", "--now")
	})
	t.Run("remove, and join with a discovery file", func(t *testing.T) {
		page.followSteps(t, "Remove a node", "yes |")
		worker.Run(t, "test", "!", "-e", "/etc/kubernetes/kubelet.conf")
		worker.Reboot(t)
		page.runWithSSH(t, page.blocks(t, "With a discovery file", "sh")[0])
		runProbeOn(t, c, worker, "after-the-reset")
	})
	t.Run("reset leaves master alone", func(t *testing.T) {
		c.Control.Shell(t, "kubeadm reset --force; systemctl restart master")
		requireLogsAndExec(t, c, "after-the-reset")
	})
}

// nodesPage is docs/nodes.md, with the test's hosts in place of its examples.
type nodesPage struct {
	manualPage
	server, node *hosts.Host
}

func readNodesPage(t *testing.T, server, node *hosts.Host) nodesPage {
	return nodesPage{readManual(t, "nodes.md", "192.0.2.10", server.Address, "NODE", node.Name), server, node}
}

// followSteps runs the commands in a section's sentences: master's on the server, and the others
// on the node. The prefix of each command plays the user at the terminal.
func (p nodesPage) followSteps(t *testing.T, heading, prefix string) {
	t.Helper()
	for _, command := range p.find(t, heading, "`((?:master|kubeadm|systemctl) [^`]+)`") {
		host := p.node
		if strings.HasPrefix(command, "master ") {
			host = p.server
		}
		host.Shell(t, prefix+" "+command)
	}
}

// runWithSSH runs a script on the server, and does the work of ssh and scp, which the hosts lack.
func (p nodesPage) runWithSSH(t *testing.T, script string) {
	t.Helper()
	for line := range strings.Lines(script) {
		switch words := strings.Fields(line); words[0] {
		case "ssh":
			p.node.Shell(t, "cd; "+strings.Join(words[2:], " "))
		case "scp":
			_, dir, _ := strings.Cut(words[2], ":")
			p.node.Write(t, filepath.Join("/root", dir, filepath.Base(words[1])), p.server.Shell(t, "cd; cat "+words[1]))
		default:
			p.server.Shell(t, "cd; "+line)
		}
	}
}

func runProbeOn(t *testing.T, c *hosts.Cluster, h *hosts.Host, pod string) {
	t.Helper()
	c.Kubectl(t, "run", pod, "--image", probeImage, "--overrides", fmt.Sprintf(`{"spec": {"nodeSelector": {"kubernetes.io/hostname": %q}}}`, h.Name),
		"--command", "--", "sh", "-c", "/probe whoami && exec /probe")
	requireLogsAndExec(t, c, pod)
}

// chartHook fetches the application's page, by the name of its Service.
const chartHook = `apiVersion: batch/v1
kind: Job
metadata:
  name: fetch
  annotations: {helm.sh/hook: post-install}
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: fetch
          image: nginx:1
          command: [curl, --fail, --retry, "20", --retry-all-errors, --retry-delay, "1", --max-time, "5", "http://{{ include "web.fullname" . }}"]
`

// installChart installs the chart that Helm writes for a new application, with a hook added.
func installChart(t *testing.T, c *hosts.Cluster, helm string) {
	c.Publish(t, hosts.Image{Name: "docker.io/library/nginx:1", Cmd: []string{"nginx", "-g", "daemon off;"}})
	home, kubeconfig := t.TempDir(), c.Control.Kubeconfig(t)
	run := func(args ...string) string {
		t.Helper()
		command := c.Command(append([]string{helm}, args...)...)
		command.Dir, command.Env = home, append(command.Env, "HOME="+home, "KUBECONFIG="+kubeconfig)
		result := harness.Finish(t, command)
		if result.Code != 0 {
			t.Fatalf("helm %s: %+v", args, result)
		}
		return result.Stdout
	}
	run("create", "web")
	harness.WriteFile(t, filepath.Join(home, "web/templates/hook.yaml"), chartHook)
	harness.Contains(t, run("install", "shop", "./web", "--set-string", "image.tag=1", "--wait", "--timeout=3m"), "STATUS: deployed")
	c.AwaitKubectl(t, "Welcome to nginx", "logs", "job/fetch")
	run("uninstall", "shop", "--wait")
}
