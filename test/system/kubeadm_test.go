//go:build system

package system

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// Two hosts with the standard packages join with kubeadm. The subtests share the cluster, in order.
func TestKubeadm(t *testing.T) {
	helm := requireProgram(t, "helm")
	c := hosts.NewCluster(t, "addons: {builtin: [coredns, kube-proxy]}")
	c.Publish(t, hosts.CoreDNSImage(t))
	publishProbe(t, c)

	worker := c.AddWorker(t, "worker")
	c.Control.InstallKubeadm(t)
	c.Control.Shell(t, "master token create --output /root/join; kubeadm join --discovery-file /root/join/bootstrap.kubeconfig")
	c.ConnectPods(t, c.Control)
	c.Master(t, "wait")

	t.Run("logs and exec", func(t *testing.T) {
		for _, h := range []*hosts.Host{c.Control, worker} {
			runProbeOn(t, c, h, "on-"+h.Name)
			harness.Contains(t, c.Kubectl(t, "get", "node", h.Name), " Ready ", harness.KubernetesVersion(t))
		}
	})
	t.Run("helm", func(t *testing.T) { installChart(t, c, helm) })
	t.Run("upgrade", func(t *testing.T) {
		// A kubelet that signs its own certificate is refused, until the upgrade restores its configuration.
		worker.Shell(t, "sed -i '/^serverTLSBootstrap:/d' /var/lib/kubelet/config.yaml; systemctl restart kubelet")
		c.AwaitKubectl(t, "x509:", "logs", "on-worker")
		worker.Shell(t, "kubeadm upgrade node; systemctl restart kubelet")
		requireLogsAndExec(t, c, "on-worker")
	})
	t.Run("reset and join again", func(t *testing.T) {
		c.Kubectl(t, "drain", worker.Name, "--ignore-daemonsets", "--force", "--grace-period=1")
		worker.Shell(t, "kubeadm reset --force; test ! -e /etc/kubernetes/kubelet.conf; rm /etc/cni/net.d/*")
		c.Kubectl(t, "delete", "node", worker.Name)
		// kubeadm leaves the pods' bridge, which has the old range.
		worker.Reboot(t)
		c.Join(t, worker)
		c.ConnectPods(t, worker)
		runProbeOn(t, c, worker, "after-the-reset")
	})
	t.Run("reset leaves master alone", func(t *testing.T) {
		c.Control.Shell(t, "kubeadm reset --force; systemctl restart master")
		requireLogsAndExec(t, c, "after-the-reset")
	})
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
	harness.Contains(t, run("install", "web", "./web", "--set-string", "image.tag=1", "--wait", "--timeout=3m"), "STATUS: deployed")
	c.AwaitKubectl(t, "Welcome to nginx", "logs", "job/fetch")
	run("uninstall", "web", "--wait")
}
