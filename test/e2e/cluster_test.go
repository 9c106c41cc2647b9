package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

func TestFirstRunAndRestart(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	// The path is too long for a socket address, and has characters that URLs and
	// lists treat specially.
	m.Dir = m.Path(strings.Repeat("long-", 25) + "a b,c:d%20?#é")
	waiting := harness.Launch(t, m.Command("wait"))
	m.Start("--simulated-nodes", "3")
	if code := waiting.Wait(); code != 0 {
		t.Fatalf("master wait: exit %d", code)
	}
	m.AwaitLog("kubectl create deployment")

	m.CLI("kubectl", "create", "deployment", "web", "--image=nginx", "--replicas=3")
	before := harness.AwaitPods(t, m.Client(), "web", 3)
	harness.Contains(t, m.CLI("kubectl", "get", "pods", "-o", "wide"), "Running", "simulated-")
	m.CLI("kubectl", "create", "secret", "generic", "kept", "--from-literal=word=sesame")
	token := strings.TrimSpace(m.CLI("kubectl", "create", "token", "default"))
	m.Signal(syscall.SIGINT)
	if code := m.Wait(); code != 0 {
		t.Fatalf("Ctrl-C: exit %d", code)
	}
	if lines := strings.Count(m.Log(), "\n"); lines > 70 {
		t.Errorf("the log of a start and a stop has %d lines", lines)
	}

	// The directory has moved, and so has the address.
	moved := m.Path("moved")
	harness.Must(t, os.Rename(m.Dir, moved))
	m.Dir, m.SecurePort = moved, harness.Port(t)
	m.StartReady("--simulated-nodes", "2", "--tls-san", "api.example.test", "--log-format", "json")
	after := harness.AwaitPods(t, m.Client(), "web", 3)
	for i := range before {
		if before[i].Spec.NodeName != "simulated-2" && !strings.Contains(m.CLI("kubectl", "get", "pods", "-o", "json"), string(before[i].UID)) {
			t.Errorf("pod %s did not survive the restart; there are now %d others", before[i].Name, len(after))
		}
	}
	harness.Contains(t, m.CLI("kubectl", "get", "secret", "kept", "-o", "go-template={{.data.word | base64decode}}", "--tls-server-name", "api.example.test"), "sesame")
	harness.Contains(t, whoAmI(t, m, token), "system:serviceaccount:default:default")
	if nodes := m.CLI("kubectl", "get", "nodes", "-o", "name"); nodes != "node/simulated-0\nnode/simulated-1\n" {
		t.Errorf("after lowering the count, the nodes are:\n%s", nodes)
	}

	m.CLI("kubectl", "delete", "deployment", "web")
	m.CLI("kubectl", "delete", "pods", "--field-selector=spec.nodeName=simulated-2", "--force")
	harness.AwaitPods(t, m.Client(), "web", 0)
	m.Stop()
	for line := range strings.Lines(m.Log()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the JSON log is not JSON: %s", line)
		}
	}
}

func TestDefaultCluster(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady(append(m.AuditArgs(), "--simulated-nodes", "1")...)
	harness.Deploy(t, m.Client(), "web", 1)

	for name, check := range map[string]func(*testing.T, *harness.Master){
		"versions": checkVersions, "status": checkStatus, "status port": checkStatusPort,
		"custom resources": checkCustomResources, "OpenAPI": checkOpenAPI, "aggregation": checkAggregation,
		"least privilege": checkLeastPrivilege, "node restriction": checkNodeRestriction,
		"service accounts": checkServiceAccounts, "signing": checkSigning,
		"data at rest": checkDataAtRest, "listeners": checkListeners,
	} {
		t.Run(name, func(t *testing.T) { check(t, m.In(t)) })
	}
}

func checkVersions(t *testing.T, m *harness.Master) {
	want := harness.KubernetesVersion(t)
	harness.Contains(t, m.CLI("version"), want)
	harness.Contains(t, m.CLI("--version"), want)
	harness.Contains(t, m.CLI("kubectl", "version"), "Client Version: "+want, "Server Version: "+want)
	harness.Contains(t, m.CLI("kubectl", "get", "--raw", "/metrics"), `git_version="`+want+`"`)
}

func checkStatus(t *testing.T, m *harness.Master) {
	// The fields are spelled out, because scripts depend on these names.
	var report struct {
		Components []struct {
			Name      string  `json:"name"`
			State     string  `json:"state"`
			Restarts  *int    `json:"restarts"`
			LastError *string `json:"lastError"`
			Lease     *struct{ Namespace, Name, Holder string }
		} `json:"components"`
	}
	harness.Must(t, json.Unmarshal([]byte(m.CLI("status", "-o", "json")), &report))
	var leases []string
	for _, component := range report.Components {
		if component.State != "Running" || component.Restarts == nil || *component.Restarts != 0 || component.LastError == nil {
			t.Errorf("%s is not running untroubled: %+v", component.Name, component)
		}
		if reported := component.Lease; reported != nil {
			lease, err := m.Client().CoordinationV1().Leases(reported.Namespace).Get(t.Context(), reported.Name, metav1.GetOptions{})
			harness.Must(t, err)
			if hostname, _ := os.Hostname(); *lease.Spec.HolderIdentity != reported.Holder || !strings.HasPrefix(reported.Holder, hostname+"_") {
				t.Errorf("status says %q holds %s, and the Lease says %q", reported.Holder, reported.Name, *lease.Spec.HolderIdentity)
			}
			leases = append(leases, reported.Namespace+"/"+reported.Name)
		}
	}
	if got := strings.Join(leases, " "); got != "kube-system/kube-controller-manager kube-system/kube-scheduler kube-system/master-simulated-nodes" {
		t.Errorf("the Leases are %s", got)
	}
	harness.Contains(t, m.CLI("status"), "COMPONENT", "apiserver", "kube-system/kube-scheduler")
	if result := m.Try("restart", "schedular"); result.Code != 2 || !strings.Contains(result.Stderr, `did you mean "scheduler"`) {
		t.Errorf("restart of an unknown component: %+v", result)
	}
}

func checkStatusPort(t *testing.T, m *harness.Master) {
	for _, path := range []string{"/livez", "/readyz", "/healthz"} {
		if code, body := m.Get(path, nil); code != http.StatusOK {
			t.Errorf("%s: %d %s", path, code, body)
		}
	}
	if code, _ := m.Get("/metrics", nil); code != http.StatusUnauthorized {
		t.Errorf("anonymous /metrics: %d", code)
	}
	if code, _ := m.Get("/metrics", harness.Config(t, m.Kubeconfig("nobody"))); code != http.StatusForbidden {
		t.Errorf("/metrics without permission: %d", code)
	}
	_, body := m.Get("/metrics", harness.Config(t, m.AdminKubeconfig()))
	for _, family := range []string{"apiserver_request_total", "scheduler_schedule_attempts_total", "etcd_server_has_leader", "go_goroutines"} {
		if count := strings.Count(body, "# TYPE "+family+" "); count != 1 {
			t.Errorf("%s appears %d times", family, count)
		}
	}
}

func checkCustomResources(t *testing.T, m *harness.Master) {
	m.CLI("kubectl", "apply", "-f", m.Write("crd.yaml", `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`))
	widget := m.Write("widget.yaml", "apiVersion: example.test/v1\nkind: Widget\nmetadata: {name: one}\n")
	harness.Eventually(t, "a custom resource to be accepted", func() error {
		result := m.Try("kubectl", "apply", "-f", widget)
		return harness.Unless(result.Code == 0, "%s", result.Stderr)
	})
	harness.Contains(t, m.CLI("kubectl", "get", "widgets"), "one")
}

// checkOpenAPI requests the OpenAPI documents, which are built on the first request.
func checkOpenAPI(t *testing.T, m *harness.Master) {
	harness.Contains(t, m.CLI("kubectl", "get", "--raw", "/openapi/v3"), `"api/v1"`, `"apis/apps/v1"`, `"apis/apiextensions.k8s.io/v1"`)
	if unknown := m.Try("kubectl", "get", "--raw", "/openapi/v3/apis/apps/v9"); unknown.Code == 0 {
		t.Errorf("a version that is not served has a document: %+v", unknown)
	}
	harness.Contains(t, m.CLI("kubectl", "explain", "deployment.spec.replicas"), "Number of desired pods")
	harness.Contains(t, m.CLI("kubectl", "explain", "--output=plaintext-openapiv2", "pod.spec.nodeName"), "nodeName <string>")
}
