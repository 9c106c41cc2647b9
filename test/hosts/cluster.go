package hosts

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/test/harness"
)

const bridgeConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [
	{"type": "bridge", "isDefaultGateway": true, "hairpinMode": true, "ipam": {"type": "host-local", "subnet": %q}},
	{"type": "portmap", "capabilities": {"portMappings": true}}]}`

// Cluster is a network on which one host runs master as a service.
type Cluster struct {
	*Network
	// Control is master's host. It is not a node until a test joins it.
	Control *Host
	Client  *kubernetes.Clientset
}

// NewCluster starts master with the settings, which are YAML, and publishes the
// images that every node needs.
func NewCluster(t testing.TB, settings string) *Cluster {
	t.Helper()
	c := &Cluster{Network: NewNetwork(t)}
	c.PublishNodeImages(t)
	c.Control = c.Boot(t, "control")
	c.Control.InstallMaster(t, settings)
	c.Control.StartMaster(t)
	c.Client = c.Control.Client(t)
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := c.Control.Command("master", "kubectl", "get", "nodes,csr,pods,events", "-A", "-o", "wide", "--request-timeout=30s").CombinedOutput()
			t.Logf("the cluster:\n%s", state)
		}
	})
	return c
}

// PublishNodeImages publishes the sandbox and kube-proxy, built from Kubernetes' source.
func (n *Network) PublishNodeImages(t testing.TB) {
	t.Helper()
	pause := filepath.Join(t.TempDir(), "pause")
	_, err := runInRepository("cc", "-static", "-o", pause, KubernetesSource(t, "build/pause/linux/pause.c"))
	harness.Must(t, err)
	n.Publish(t,
		Image{Name: PauseImage, Files: map[string]string{"/pause": pause}, Entrypoint: []string{"/pause"}, User: "65535:65535"},
		Image{
			Name:  "registry.k8s.io/kube-proxy:" + harness.KubernetesVersion(t),
			Files: map[string]string{"/usr/local/bin/kube-proxy": Kubernetes(t, "kube-proxy")},
		})
}

// Master runs a master command on master's host, and returns its output.
func (c *Cluster) Master(t testing.TB, args ...string) string {
	t.Helper()
	return c.Control.Run(t, append([]string{"master"}, args...)...)
}

// Kubectl runs `master kubectl`, and returns its output.
func (c *Cluster) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return c.Master(t, append([]string{"kubectl"}, args...)...)
}

// AwaitKubectl repeats `master kubectl` until its output or its error has the text.
func (c *Cluster) AwaitKubectl(t testing.TB, text string, args ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("kubectl %s to say %q", strings.Join(args, " "), text), func() error {
		result := c.Control.Try(t, append([]string{"master", "kubectl"}, args...)...)
		return harness.Unless(strings.Contains(result.Stdout+result.Stderr, text), "%+v", result)
	})
}

// Apply applies a manifest.
func (c *Cluster) Apply(t testing.TB, manifest string) {
	t.Helper()
	command := c.Control.Command("master", "kubectl", "apply", "-f", "-")
	command.Stdin = strings.NewReader(manifest)
	mustSucceed(t, command)
}

// AddWorker boots a host, joins it, and connects its pods. For a cluster with
// a pod network of its own, call Boot, InstallKubeadm and Join instead.
func (c *Cluster) AddWorker(t testing.TB, name string) *Host {
	t.Helper()
	h := c.Boot(t, name)
	h.InstallKubeadm(t)
	c.Join(t, h)
	c.ConnectPods(t, h)
	return h
}

// Join runs on the host, as it was printed, the command that master prints for joining.
func (c *Cluster) Join(t testing.TB, h *Host) {
	t.Helper()
	h.Shell(t, c.Master(t, "token", "create", "--print-join-command"))
}

// ConnectPods gives a node's pods a bridge, and the gateway a route to it.
func (c *Cluster) ConnectPods(t testing.TB, h *Host) {
	t.Helper()
	var podCIDR string
	harness.Eventually(t, h.Name+" to join and get its range", func() error {
		node, err := c.Client.CoreV1().Nodes().Get(t.Context(), h.Name, metav1.GetOptions{})
		podCIDR = node.Spec.PodCIDR
		return harness.Unless(podCIDR != "", "it has none (%v)", err)
	})
	c.Route(t, podCIDR, h)
	h.Write(t, "/etc/cni/net.d/10-bridge.conflist", fmt.Sprintf(bridgeConfig, podCIDR))
}
