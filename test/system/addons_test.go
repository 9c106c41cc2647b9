//go:build system

package system

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

const allAddons = `with: [node-loadbalancer]
addons:
  builtin: [kube-proxy, flannel, coredns, metrics-server, local-storage]
`

// addonCluster has two nodes, one of which is master's host. The gateway has no route to
// their pods, so only flannel connects them.
type addonCluster struct {
	*hosts.Cluster
	worker *hosts.Host
}

func TestBuiltinAddons(t *testing.T) {
	images := addonImages(t)
	c := addonCluster{Cluster: hosts.NewCluster(t, allAddons)}
	c.Publish(t, images...)
	c.worker = c.Boot(t, "worker")
	for _, host := range []*hosts.Host{c.Control, c.worker} {
		host.InstallKubeadm(t)
		c.Join(t, host)
	}
	workloads, err := os.ReadFile("testdata/addons-workloads.yaml")
	harness.Must(t, err)
	c.Apply(t, string(workloads))
	c.Master(t, "wait", "--timeout", "230s")
	c.Kubectl(t, "rollout", "status", "daemonset/web", "--timeout=2m")

	t.Run("flannel connects pods", c.checkPodNetwork)
	t.Run("CoreDNS", c.checkDNS)
	t.Run("node-loadbalancer", c.checkLoadBalancer)
	t.Run("local-storage", c.checkStorage)
	t.Run("metrics-server", c.checkMetrics)
	t.Run("metrics-server verifies kubelets", c.checkKubeletsAreVerified)
	t.Run("flannel's probe", c.checkFlannelProbe)
}

// podOn returns a field of the pod that has the label, on a node.
func (c addonCluster) podOn(t *testing.T, node *hosts.Host, label, field string) string {
	t.Helper()
	return c.Kubectl(t, "get", "pods", "-A", "-l", label, "--field-selector", "spec.nodeName="+node.Name, "-o", "jsonpath={.items[0]."+field+"}")
}

func (c addonCluster) checkPodNetwork(t *testing.T) {
	client, server := c.podOn(t, c.Control, "app=web", "metadata.name"), c.podOn(t, c.worker, "app=web", "status.podIP")
	c.AwaitKubectl(t, "from worker", "exec", client, "--", "curl", "-sS", "--max-time", "5", server+":8080")
	harness.Contains(t, c.Control.Run(t, "ip", "route", "get", server), "dev flannel.1")
}

func (c addonCluster) checkDNS(t *testing.T) {
	address := c.Kubectl(t, "get", "service", "web", "-o", "jsonpath={.spec.clusterIP}")
	for _, node := range []*hosts.Host{c.Control, c.worker} {
		pod := c.podOn(t, node, "app=web", "metadata.name")
		c.AwaitKubectl(t, "from ", "exec", pod, "--", "curl", "-sS", "--max-time", "5", "web")
		c.AwaitKubectl(t, address+"\n", "exec", pod, "--", "dig", "+short", "+tcp", "web.default.svc.cluster.local")
		c.AwaitKubectl(t, "web.default.svc.cluster.local.", "exec", pod, "--", "dig", "+short", "-x", address)
	}
}

func (c addonCluster) checkLoadBalancer(t *testing.T) {
	awaitAddresses := func(service, want string) {
		t.Helper()
		c.AwaitKubectl(t, "<"+want+">", "get", "service", service, "-o", "jsonpath=<{.status.loadBalancer.ingress[*].ip}>")
	}
	awaitAddresses("web", c.Control.Address+" "+c.worker.Address)
	// Each address leads to the pods of both nodes.
	for _, entry := range []*hosts.Host{c.Control, c.worker} {
		c.awaitAnswer(t, entry.Address+":80", "from control")
		c.awaitAnswer(t, entry.Address+":80", "from worker")
	}

	// This Service would take the API server's port on master's host.
	c.Kubectl(t, "expose", "service", "web", "--name=clash", "--type=LoadBalancer", "--port=6443", "--target-port=8080")
	c.AwaitKubectl(t, "The hosts need port 6443/TCP for the API server", "events", "--for", "service/clash")

	c.Kubectl(t, "label", "pod", c.podOn(t, c.worker, "app=web", "metadata.name"), "only=one")
	c.Apply(t, `{apiVersion: v1, kind: Service, metadata: {name: local},
  spec: {type: LoadBalancer, externalTrafficPolicy: Local, selector: {only: one}, ports: [{port: 81, targetPort: 8080}]}}`)
	awaitAddresses("local", c.worker.Address)
	c.awaitAnswer(t, c.worker.Address+":81", "from worker")
	awaitAddresses("clash", "")
}

// awaitAnswer calls from outside the cluster, each time over a new connection.
func (c addonCluster) awaitAnswer(t *testing.T, address, want string) {
	t.Helper()
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: c.Dial, DisableKeepAlives: true}}
	harness.Eventually(t, fmt.Sprintf("%s to answer %q", address, want), func() error {
		response, err := client.Get("http://" + address)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return harness.Unless(strings.Contains(string(body), want), "it answers %q (%v)", body, err)
	})
}

func (c addonCluster) checkStorage(t *testing.T) {
	c.AwaitKubectl(t, "started\n", "logs", "store-0")
	c.Kubectl(t, "delete", "pod", "store-0")
	c.AwaitKubectl(t, "started\nstarted\n", "logs", "store-0")

	node := c.worker
	if c.Kubectl(t, "get", "pod", "store-0", "-o", "jsonpath={.spec.nodeName}") != node.Name {
		node = c.Control
	}
	harness.Contains(t, node.Shell(t, "stat -c %a /var/lib/local-storage; cat /var/lib/local-storage/*/starts"), "700\nstarted\nstarted\n")
	c.Kubectl(t, "delete", "statefulset/store", "pvc/data-store-0")
	c.AwaitKubectl(t, "No resources found", "get", "persistentvolumes")
	if left := node.Run(t, "ls", "/var/lib/local-storage"); left != "" {
		t.Errorf("the deleted volume left %s", left)
	}
}

func (c addonCluster) checkMetrics(t *testing.T) {
	for _, node := range []*hosts.Host{c.Control, c.worker} {
		c.AwaitKubectl(t, "Mi ", "top", "node", node.Name)
	}
	c.AwaitKubectl(t, "busy-", "top", "pods")
	c.AwaitKubectl(t, "2", "get", "deployment", "busy", "-o", "jsonpath={.spec.replicas}")

	c.Kubectl(t, "create", "rolebinding", "viewer", "--clusterrole=view", "--user=viewer")
	c.AwaitKubectl(t, "busy-", "top", "pods", "--as=viewer")
	c.AwaitKubectl(t, "Forbidden", "top", "pods", "--as=stranger")
}

func (c addonCluster) checkKubeletsAreVerified(t *testing.T) {
	c.Control.ConfigureMaster(t, allAddons+"  kubeletCAFile: /var/lib/master/pki/front-proxy-ca.crt")
	c.Master(t, "reload")
	c.AwaitKubectl(t, "certificate signed by unknown authority", "-n", "kube-system", "logs", "-l", "k8s-app=metrics-server", "--ignore-errors", "--tail=-1")
}

// Without the right to list nodes flanneld runs, but never sets up the network.
func (c addonCluster) checkFlannelProbe(t *testing.T) {
	c.Kubectl(t, "patch", "clusterrole", "master:addon:flannel", "--type=json", "-p", `[{"op": "remove", "path": "/rules/0"}]`)
	c.Kubectl(t, "-n", "kube-system", "delete", "pod", c.podOn(t, c.worker, "k8s-app=flannel", "metadata.name"))
	c.AwaitKubectl(t, "Running", "-n", "kube-system", "get", "pods", "-l", "k8s-app=flannel", "--field-selector", "spec.nodeName=worker")
	pod := c.podOn(t, c.worker, "k8s-app=flannel", "metadata.name")
	c.AwaitKubectl(t, "nodes is forbidden", "-n", "kube-system", "logs", pod)
	c.AwaitKubectl(t, "Readiness probe failed", "-n", "kube-system", "events", "--for", "pod/"+pod)
	harness.Contains(t, c.podOn(t, c.worker, "k8s-app=flannel", "status.containerStatuses[0].ready"), "false")
	c.worker.Run(t, "test", "-s", "/run/flannel/subnet.env")

	c.Master(t, "restart", "addons")
	c.Kubectl(t, "-n", "kube-system", "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+pod)
}
