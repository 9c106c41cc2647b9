package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const dayOneAddons = "addons: {manifests: manifests, builtin: [metrics-server, local-storage]}\n"

// test/system runs the add-ons' programs. This test covers what master decides about them.
func TestDayOneAddonsOnSimulatedNodes(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.Write("manifests/README", "")
	config := m.Write("master.yaml", dayOneAddons+"simulatedNodes: {count: 1}")
	m.StartReady("--config", config)
	m.CLI("wait")
	m.AwaitLog("metrics-server is not applied")

	t.Run("another default class", func(t *testing.T) { checkDefaultClass(t, m.In(t)) })

	// With real nodes allowed metrics-server is applied, and waits for one.
	mixed := dayOneAddons + "simulatedNodes: {count: 1, allowRealNodes: true}\n"
	m.Write("master.yaml", mixed)
	m.CLI("reload")
	awaitOutput(t, m, "Unschedulable", "-n", "kube-system", "get", "pods", "-l", "k8s-app=metrics-server", "-o", "jsonpath={..reason}")
	m.Stop()
	m.StartReady("--config", config)
	m.CLI("wait", "--components-only", "--require-leaders")
	harness.Deploy(t, m.Client(), "after-the-restart", 1)
	awaitMissing(t, m, "Deployment kube-system/metrics-server", "APIService v1beta1.metrics.k8s.io (it is not Available")

	t.Run("a split unit has the kubelets' CA", func(t *testing.T) {
		m := m.In(t)
		unit, dir := m.Split("addons")
		m.Write("master.yaml", mixed+"without: [addons]")
		m.CLI("reload")
		m.CLI("kubectl", "-n", "kube-system", "delete", "configmap", "metrics-server")
		ca, err := os.ReadFile(filepath.Join(m.Dir, "pki", "kubelet-serving-ca.crt"))
		harness.Must(t, err)
		text, err := os.ReadFile(filepath.Join(dir, "master.yaml"))
		harness.Must(t, err)
		harness.Contains(t, string(text), "kubeletCAFile: "+dir)
		unit.StartReady("--config", filepath.Join(dir, "master.yaml"))
		awaitOutput(t, m, string(ca), "-n", "kube-system", "get", "configmap", "metrics-server", "-o", `jsonpath={.data.kubelet-ca\.crt}`)
	})
}

func checkDefaultClass(t *testing.T, m *harness.Master) {
	classOfNewClaim := func(want string) {
		t.Helper()
		claim := m.Write("claim.yaml", `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}`)
		awaitOutput(t, m, want, "create", "--dry-run=server", "-f", claim, "-o", "jsonpath={.spec.storageClassName}")
	}
	classOfNewClaim("local-path")
	m.Write("manifests/class.yaml", `{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.test/san,
  metadata: {name: san, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
	m.CLI("wait")
	// Created anew, ours is the newer class, which Kubernetes would prefer.
	m.CLI("kubectl", "delete", "storageclass", "local-path")
	m.CLI("restart", "addons")
	awaitOutput(t, m, "false", "get", "storageclass", "local-path", "-o", `jsonpath={.metadata.annotations.storageclass\.kubernetes\.io/is-default-class}`)
	classOfNewClaim("san")
}

// Nothing here sends traffic: the node is only an object, and no kube-proxy runs.
func TestNodeLoadBalancer(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	peerPort := harness.Port(t)
	settings := fmt.Sprintf("etcd: {peerPort: %d}\nnodeLoadBalancer: {reservedTCPPorts: [2222]}\nwithout: [controllers, scheduler]\n", peerPort)
	m.StartReady("--config", m.Write("master.yaml", settings+"with: [node-loadbalancer]"))
	expose := func(name string, port int) {
		m.CLI("kubectl", "create", "service", "loadbalancer", name, fmt.Sprintf("--tcp=%d", port))
	}
	awaitAddresses := func(name, want string) {
		t.Helper()
		awaitOutput(t, m, "<"+want+">", "get", "service", name, "-o", "jsonpath=<{.status.loadBalancer.ingress[*].ip}>")
	}
	awaitEvent := func(name, want string) {
		t.Helper()
		awaitOutput(t, m, want, "events", "--for", "service/"+name, "--types", "Warning")
	}

	expose("web", 80)
	awaitEvent("web", "No Ready node")
	_, err := m.Client().CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Status: corev1.NodeStatus{
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.0.2.1"}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}, metav1.CreateOptions{})
	harness.Must(t, err)
	awaitAddresses("web", "192.0.2.1")
	expose("rival", 80)
	awaitEvent("rival", "The Service default/web has port 80/TCP")
	for port, user := range map[int]string{m.SecurePort: "the API server", m.StatusPort: "master's status port", peerPort: "etcd's peer port", 2222: "a program listed"} {
		name := fmt.Sprint("port-", port)
		expose(name, port)
		awaitEvent(name, fmt.Sprintf("port %d/TCP for %s", port, user))
	}

	// A unit has ports of its own, and must still protect the master's.
	unit, dir := m.Split("node-loadbalancer")
	unit.StartReady("--config", filepath.Join(dir, "master.yaml"))
	m.Write("master.yaml", settings)
	m.CLI("reload")
	unit.AwaitState("node-loadbalancer", supervisor.Running)
	m.CLI("kubectl", "patch", "service", "web", "--type=merge", "-p", fmt.Sprintf(`{"spec": {"ports": [{"port": %d}]}}`, m.SecurePort))
	awaitEvent("web", fmt.Sprintf("The hosts need port %d/TCP", m.SecurePort))
	awaitAddresses("web", "")
	awaitAddresses("rival", "192.0.2.1")

	m.CLI("kubectl", "patch", "service", "rival", "-p", `{"spec": {"type": "ClusterIP"}}`)
	awaitOutput(t, m, `{"loadBalancer":{}}`, "get", "service", "rival", "-o", "jsonpath={.status}")
}

// awaitOutput repeats `master kubectl` until it prints the text.
func awaitOutput(t *testing.T, m *harness.Master, text string, args ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("kubectl %v to print %q", args, text), func() error {
		result := m.Try(append([]string{"kubectl"}, args...)...)
		return harness.Unless(strings.Contains(result.Stdout, text), "%+v", result)
	})
}
