//go:build system

package system

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

const extensionManifest = `
apiVersion: v1
kind: Pod
metadata: {name: extension, labels: {app: extension}}
spec: {containers: [{name: main, image: "example.test/extension:1"}]}
---
apiVersion: v1
kind: Service
metadata: {name: extension}
spec: {selector: {app: extension}, ports: [{port: 443, targetPort: 8443}]}
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.extension.example.com}
spec:
  {group: extension.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1,
   service: {namespace: default, name: extension}, caBundle: %[1]s}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: extension}
webhooks:
  - name: extension.example.com
    clientConfig: {service: {namespace: default, name: extension, path: /admit}, caBundle: %[1]s}
    rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}]
    sideEffects: None
    admissionReviewVersions: [v1]
`

func TestTunnelFromAMasterWithNoRoute(t *testing.T) {
	const noAgent = "tunnel: no agent is connected"
	cluster := hosts.NewCluster(t, "with: [tunnel]\naddons: {builtin: [kube-proxy]}")
	cluster.Control.Isolate(t)
	agentImage := []string{"-n", "kube-system", "get", "daemonset", "konnectivity-agent", "-o", "jsonpath={..image}"}
	cluster.AwaitKubectl(t, "proxy-agent", agentImage...)
	cert, key, err := certutil.GenerateSelfSignedCertKey("extension.default.svc", nil, nil)
	harness.Must(t, err)
	cluster.Publish(t,
		hosts.Image{Name: cluster.Kubectl(t, agentImage...), Files: map[string]string{"/proxy-agent": harness.Build(t, harness.TunnelAgent)}},
		hosts.Image{
			Name: "example.test/extension:1", Entrypoint: []string{"/extension"}, Texts: map[string]string{"/tls.pem": string(cert) + string(key)},
			Files: map[string]string{"/extension": harness.Build(t, "github.com/master/master/test/system/extension")},
		})
	harness.Contains(t, cluster.Master(t, "status"), noAgent)

	cluster.AddWorker(t, "worker")
	cluster.AwaitKubectl(t, "serviceaccount/default", "get", "serviceaccount", "default", "-o", "name")
	// The webhook comes last, so that the pod is admitted.
	cluster.Apply(t, fmt.Sprintf(extensionManifest, base64.StdEncoding.EncodeToString(cert)))
	awaitEveryWay := func() {
		t.Helper()
		cluster.AwaitKubectl(t, "the extension is serving", "logs", "extension")
		cluster.AwaitKubectl(t, "6 times 7 is 42", "exec", "extension", "--", "sh", "-c", "echo 6 times 7 is $((6 * 7))")
		cluster.AwaitKubectl(t, "the extension says no", "run", "refused", "--image", "none", "--dry-run=server")
		cluster.AwaitKubectl(t, "hello, admin", "get", "--raw", "/apis/extension.example.com/v1/greeting")
	}
	awaitEveryWay()
	cluster.Master(t, "wait")
	if status := cluster.Master(t, "status"); strings.Contains(status, "tunnel:") {
		t.Errorf("with an agent, the status is:\n%s", status)
	}

	t.Log("Without the agent, nothing is in reach.")
	cluster.Kubectl(t, "-n", "kube-system", "patch", "daemonset", "konnectivity-agent", "-p", `{"spec": {"template": {"spec": {"nodeSelector": {"agent": "yes"}}}}}`)
	harness.Eventually(t, "the agent to go", func() error {
		status := cluster.Master(t, "status")
		return harness.Unless(strings.Contains(status, noAgent), "%s", status)
	})
	cluster.AwaitKubectl(t, "dial tcp", "logs", "extension")
	cluster.AwaitKubectl(t, "failed calling webhook", "run", "refused", "--image", "none", "--dry-run=server")

	t.Log("The agent comes back, although its pod matches the webhook that only it can reach.")
	cluster.Kubectl(t, "label", "node", "worker", "agent=yes")
	awaitEveryWay()
}
