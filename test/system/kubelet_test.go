//go:build system

package system

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/pki"
	"github.com/master/master/test/harness"
)

const probeManifest = `
apiVersion: v1
kind: Secret
metadata: {name: probe}
data: {webhook.pem: %s}
---
apiVersion: v1
kind: Service
metadata: {name: probe}
spec: {selector: {app: probe}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: probe}
spec:
  selector: {matchLabels: {app: probe}}
  template:
    metadata: {labels: {app: probe}}
    spec:
      volumes: [{name: tls, secret: {secretName: probe}}]
      containers:
        - name: probe
          image: ` + probeImage + `
          args: [serve]
          readinessProbe: {tcpSocket: {port: 8443}, periodSeconds: 1, failureThreshold: 30}
          volumeMounts: [{name: tls, mountPath: /tls}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: probe}
webhooks:
  - name: probe.example.test
    clientConfig: {service: {namespace: default, name: probe}, caBundle: %s}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    matchConditions: [{name: asked, expression: "object.metadata.name == 'ask-the-probe'"}]
    admissionReviewVersions: [v1]
    sideEffects: None
    timeoutSeconds: 2
`

func writeProbeManifest(t *testing.T, m *harness.Master) {
	store := pki.Store(t.TempDir())
	harness.Must(t, store.CreateAuthority(pki.ServingCA))
	_, err := store.Ensure(pki.Leaf{Name: "webhook", Authority: pki.ServingCA, Hosts: []string{"probe.default.svc"}})
	harness.Must(t, err)
	encoded := func(path string) string {
		content, err := os.ReadFile(path)
		harness.Must(t, err)
		return base64.StdEncoding.EncodeToString(content)
	}
	m.Write("manifests/probe.yaml", fmt.Sprintf(probeManifest, encoded(store.LeafFile("webhook")), encoded(store.CACert(pki.ServingCA))))
}

// Two hosts on one link: the master's, with a tainted kubelet, and a worker.
func TestRealNodes(t *testing.T) {
	for _, program := range []string{"kubelet", "kube-proxy", "containerd", "ctr", "runc", "iptables", "ip", "nsenter", cniPlugins + "/bridge"} {
		requireProgram(t, program)
	}
	// The programs are built now, while there is a network from which to fetch modules.
	harness.Build(t, harness.MasterProgram)
	harness.Build(t, probeProgram)
	if !inOwnNamespaces(t) {
		return
	}
	control, worker := newNodeHost(t, "control", "192.0.2.1"), newNodeHost(t, "worker", "192.0.2.2", "--net")
	peers := map[*nodeHost]*nodeHost{control: worker, worker: control}
	control.run("ip", "link", "add", "lan", "type", "veth", "peer", "name", "lan", "netns", worker.pid)
	for host := range peers {
		host.run("ip", "address", "add", host.address+"/24", "dev", "lan")
		host.run("ip", "link", "set", "lan", "up")
		host.run("ip", "route", "add", "default", "dev", "lan")
	}

	m := harness.New(t)
	writeProbeManifest(t, m)
	args := []string{"--bind-address", control.address, "--builtin-addons", "kube-proxy", "--manifests", m.Path("manifests"),
		"--config", m.Write("master.yaml", fmt.Sprintf("readiness: {gates: [{nodes: 2}, {socket: /proc/%s/root/run/containerd/containerd.sock}]}", worker.pid))}
	// Certificates are dated five minutes back, so these are renewed within 45 s.
	m.StartReady(append(args, "--controllers-arg", "cluster-signing-duration=80s")...)
	defer func() {
		if t.Failed() {
			t.Log(m.Try("kubectl", "get", "nodes,csr,pods,events", "--all-namespaces").Stdout)
			t.Log(m.Try("kubectl", "logs", "-n", "kube-system", "daemonset/kube-proxy").Stdout)
		}
	}()
	proxyImage := m.CLI("kubectl", "-n", "kube-system", "get", "daemonset", "kube-proxy", "-o", "jsonpath={..image}")
	buildNodeImage(t, m.Path("image.tar"), probeImage, proxyImage)

	m.CLI("token", "create", "--output", m.Path("control"), "--taint", "node-role.kubernetes.io/control-plane:NoSchedule")
	m.CLI("token", "create", "--output", m.Path("worker"))
	for host := range peers {
		host.startContainerd(m.Path("image.tar"))
		host.join(m.Path(host.name))
	}
	for host, peer := range peers {
		host.connectPods(awaitPodCIDR(t, m, host.name), peer)
	}
	m.CLI("wait")
	first := requireProbeWorks(t, m)
	if first.Spec.NodeName != worker.name {
		t.Errorf("the pod runs on %s, despite the taint", first.Spec.NodeName)
	}
	awaitRenewals(t, m, "system:node:worker")

	requireUndisturbed := func(event string) {
		t.Helper()
		m.Start(args...)
		m.CLI("wait")
		// A new pod shows that the kubelet has caught up, and so would have stopped the old one.
		m.CLI("kubectl", "run", event, "--image", probeImage)
		m.CLI("kubectl", "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+event)
		before, after := first.Status.ContainerStatuses[0], requireProbeWorks(t, m).Status.ContainerStatuses[0]
		if after.ContainerID != before.ContainerID || after.State.Running == nil {
			t.Fatalf("the container did not survive the %s: it was %+v, and is %+v", event, before, after)
		}
	}
	m.Kill()
	requireUndisturbed("restart")

	m.CLI("snapshot", "save", m.Path("snapshot"))
	m.CLI("kubectl", "create", "configmap", "after-the-snapshot")
	m.Stop()
	m.CLI("snapshot", "restore", m.Path("snapshot"))
	requireUndisturbed("restore")
	harness.Contains(t, m.Try("kubectl", "get", "configmap", "after-the-snapshot").Stderr, "NotFound")
}

func awaitPodCIDR(t *testing.T, m *harness.Master, name string) (podCIDR string) {
	t.Helper()
	harness.Eventually(t, name+" to join and get its range", func() error {
		node, err := m.Client().CoreV1().Nodes().Get(t.Context(), name, metav1.GetOptions{})
		podCIDR = node.Spec.PodCIDR
		return harness.Unless(podCIDR != "", "%v", err)
	})
	return podCIDR
}

// requireProbeWorks checks each way between the master and a container.
func requireProbeWorks(t *testing.T, m *harness.Master) corev1.Pod {
	t.Helper()
	pod := harness.AwaitPods(t, m.Client(), "probe", 1)[0]
	const account = "system:serviceaccount:default:default"
	for _, c := range []struct{ command, want string }{
		{"logs " + pod.Name, account},
		{"exec " + pod.Name + " -- /probe whoami", account},
		{"create configmap ask-the-probe", "the probe says no"},
	} {
		// The kubelet's certificate and kube-proxy's rules may trail the pod.
		harness.Eventually(t, "kubectl "+c.command, func() error {
			result := m.Try(strings.Fields("kubectl " + c.command)...)
			return harness.Unless(strings.Contains(result.Stdout+result.Stderr, c.want), "%+v", result)
		})
	}
	return pod
}

func awaitRenewals(t *testing.T, m *harness.Master, node string) {
	t.Helper()
	harness.Eventually(t, node+" to renew both of its certificates", func() error {
		requests, err := m.Client().CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
		issued := map[string]int{}
		for _, request := range requests.Items {
			if request.Spec.Username == node && len(request.Status.Certificate) > 0 {
				issued[request.Spec.SignerName]++
			}
		}
		// The first client certificate was asked for by the token.
		return harness.Unless(issued[certificatesv1.KubeAPIServerClientKubeletSignerName] >= 1 && issued[certificatesv1.KubeletServingSignerName] >= 2,
			"it has been issued %v (%v)", issued, err)
	})
}
