//go:build system

package system

import (
	"encoding/base64"
	"fmt"
	"os"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/pki"
	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

const (
	probeProgram = "github.com/master/master/test/system/probe"
	probeImage   = "example.test/probe:1"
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

func fillProbeManifest(t *testing.T) string {
	store := pki.Store(t.TempDir())
	harness.Must(t, store.CreateAuthority(pki.ServingCA))
	_, err := store.Ensure(pki.Leaf{Name: "webhook", Authority: pki.ServingCA, Hosts: []string{"probe.default.svc"}})
	harness.Must(t, err)
	encoded := func(path string) string {
		content, err := os.ReadFile(path)
		harness.Must(t, err)
		return base64.StdEncoding.EncodeToString(content)
	}
	return fmt.Sprintf(probeManifest, encoded(store.LeafFile("webhook")), encoded(store.CACert(pki.ServingCA)))
}

func publishProbe(t *testing.T, c *hosts.Cluster) {
	c.Publish(t, hosts.Image{Name: probeImage, Files: map[string]string{"/probe": harness.Build(t, probeProgram)}, Entrypoint: []string{"/probe"}})
}

// Two hosts join with the files of `master token create --output`, and an older
// kubelet: the master's own, with a taint, and a worker.
func TestRealNodes(t *testing.T) {
	kubelet := requireProgram(t, "kubelet")
	c := hosts.NewCluster(t, "")
	publishProbe(t, c)
	control, worker := c.Control, c.Boot(t, "worker")

	const settings = `addons: {builtin: [kube-proxy], manifests: /etc/master/manifests}
readiness: {gates: [{nodes: 2}, {socket: /run/containerd/containerd.sock}]}
`
	control.Write(t, "/etc/master/manifests/probe.yaml", fillProbeManifest(t))
	// Certificates are dated five minutes back, so these are renewed within 45 s.
	control.ConfigureMaster(t, settings+"controllers: {args: {cluster-signing-duration: 80s}}")
	control.Run(t, "systemctl", "restart", "master")

	joinWithFiles(t, c, control, kubelet, "--taint", "node-role.kubernetes.io/control-plane:NoSchedule")
	joinWithFiles(t, c, worker, kubelet)
	c.ConnectPods(t, control)
	c.ConnectPods(t, worker)
	c.Master(t, "wait")
	first := requireProbeWorks(t, c)
	if first.Spec.NodeName != worker.Name {
		t.Errorf("the pod runs on %s, despite the taint", first.Spec.NodeName)
	}
	awaitRenewals(t, c, "system:node:worker")

	requireUndisturbed := func(event string) {
		t.Helper()
		c.Master(t, "wait")
		// A new pod shows that the kubelet has caught up, and so would have stopped the old one.
		c.Kubectl(t, "run", event, "--image", probeImage)
		c.Kubectl(t, "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+event)
		before, after := first.Status.ContainerStatuses[0], requireProbeWorks(t, c).Status.ContainerStatuses[0]
		if after.ContainerID != before.ContainerID || after.State.Running == nil {
			t.Fatalf("the container did not survive the %s: it was %+v, and is %+v", event, before, after)
		}
	}
	control.ConfigureMaster(t, settings)
	control.Run(t, "systemctl", "kill", "--signal=KILL", "master")
	harness.Eventually(t, "systemd to restart master", func() error {
		restarts := control.Run(t, "systemctl", "show", "--property=NRestarts", "--value", "master")
		return harness.Unless(restarts == "1\n", "it counts %s", restarts)
	})
	requireUndisturbed("restart")

	control.Shell(t, `master snapshot save /var/backups/snapshot
master kubectl create configmap after-the-snapshot
systemctl stop master
master snapshot restore /var/backups/snapshot
systemctl start master`)
	requireUndisturbed("restore")
	harness.Contains(t, control.Try(t, "master", "kubectl", "get", "configmap", "after-the-snapshot").Stderr, "NotFound")
}

// joinWithFiles does what `master token create --output` says to, and leaves its files unchanged.
func joinWithFiles(t *testing.T, c *hosts.Cluster, h *hosts.Host, kubelet string, flags ...string) {
	t.Helper()
	h.InstallRuntime(t)
	h.Copy(t, "/opt/kubelet", kubelet)
	h.Write(t, "/usr/local/bin/kubelet", "#!/bin/sh\nexec /opt/kubelet \"$@\" --config-dir="+hosts.KubeletConfigDir)
	h.Run(t, "chmod", "+x", "/usr/local/bin/kubelet")

	files := "/root/" + h.Name
	c.Master(t, append([]string{"token", "create", "--output", files}, flags...)...)
	h.Write(t, "/root/files.tar", c.Control.Run(t, "tar", "-C", files, "-c", "."))
	h.Shell(t, "mkdir /etc/kubelet; tar -C /etc/kubelet -xf /root/files.tar; systemctl enable --now /etc/kubelet/kubelet.service")
}

// requireProbeWorks checks each way between the master and a container.
func requireProbeWorks(t *testing.T, c *hosts.Cluster) corev1.Pod {
	t.Helper()
	pod := harness.AwaitPods(t, c.Client, "probe", 1)[0]
	requireLogsAndExec(t, c, pod.Name)
	c.AwaitKubectl(t, "the probe says no", "create", "configmap", "ask-the-probe", "--dry-run=server")
	return pod
}

// requireLogsAndExec waits, because the kubelet's certificate and kube-proxy's rules may trail the pod.
func requireLogsAndExec(t *testing.T, c *hosts.Cluster, pod string) {
	t.Helper()
	const account = "system:serviceaccount:default:default"
	c.AwaitKubectl(t, account, "logs", pod)
	c.AwaitKubectl(t, account, "exec", pod, "--", "/probe", "whoami")
}

func awaitRenewals(t *testing.T, c *hosts.Cluster, node string) {
	t.Helper()
	harness.Eventually(t, node+" to renew both of its certificates", func() error {
		requests, err := c.Client.CertificatesV1().CertificateSigningRequests().List(t.Context(), metav1.ListOptions{})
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
