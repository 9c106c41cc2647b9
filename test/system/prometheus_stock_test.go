//go:build system

package system

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// requireStockSelectorsMatch checks what the alerts and dashboards of kubernetes-mixin and
// of etcd's mixin select. A pod must have been scheduled.
func requireStockSelectorsMatch(p prometheusServer, apiserverJob string, processes int) {
	p.t.Helper()
	usage := []string{"process_cpu_seconds_total", "process_resident_memory_bytes", "go_goroutines"}
	clients := []string{`rest_client_requests_total{code=~"2.."}`, `rest_client_request_duration_seconds_bucket{verb="GET"}`, `rest_client_request_duration_seconds_bucket{verb="POST"}`}
	queues := []string{"workqueue_adds_total", "workqueue_depth", "workqueue_queue_duration_seconds_bucket"}
	for job, selectors := range map[string][]string{
		apiserverJob: slices.Concat(usage, clients, queues, []string{
			`apiserver_request_total{verb=~"LIST|GET"}`, `apiserver_request_sli_duration_seconds_bucket{scope="cluster"}`,
			"apiserver_client_certificate_expiration_seconds_bucket", "aggregator_unavailable_apiservice", "kubernetes_build_info",
		}),
		"kube-controller-manager": slices.Concat(usage, clients, queues, []string{`informer_queued_items{name="kube-controller-manager"}`}),
		"kube-scheduler": slices.Concat(usage, clients, []string{
			"scheduler_scheduling_attempt_duration_seconds_bucket", "scheduler_scheduling_algorithm_duration_seconds_bucket",
			"scheduler_pod_scheduling_sli_duration_seconds_bucket", `informer_queued_items{name="kube-scheduler"}`,
		}),
		"etcd": slices.Concat(usage, []string{
			"etcd_server_has_leader", "etcd_server_leader_changes_seen_total", "etcd_server_proposals_failed_total", "etcd_server_quota_backend_bytes",
			"etcd_mvcc_db_total_size_in_bytes", "etcd_mvcc_db_total_size_in_use_in_bytes", "etcd_network_client_grpc_sent_bytes_total",
			"etcd_disk_wal_fsync_duration_seconds_bucket", "etcd_disk_backend_commit_duration_seconds_bucket",
			`grpc_server_started_total{grpc_service="etcdserverpb.Watch"}`, `grpc_server_handled_total{grpc_type="unary"}`,
		}),
	} {
		for _, selector := range selectors {
			name, matchers, _ := strings.Cut(strings.TrimSuffix(selector, "}"), "{")
			p.await(fmt.Sprintf("%s{job=%q, %s}", name, job, matchers))
		}
	}
	for _, family := range []string{`process_resident_memory_bytes{shared_with=""}`, "process_open_fds", "kubernetes_build_info", "master_build_info"} {
		p.await(fmt.Sprintf("count(%s) == %d", family, processes))
	}
	// Every request of a client arrives at the API server. Counted under each job, the clients would have sent more.
	p.await(`sum(rest_client_requests_total{code="201"}) < 1.2 * sum(apiserver_request_total{code="201"})`)
}

// failingWebhooks make the API server answer 500 when a controller creates a pod whose name
// begins "uncreated", and when a node reports on any pod.
const failingWebhooks = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: failing}
webhooks:
- {name: create.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[1]q, caBundle: %[2]q},
   rules: [{operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}],
   matchConditions: [{name: uncreated, expression: 'object.metadata.name.startsWith("uncreated")'}]}
- {name: status.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: %[1]q, caBundle: %[2]q},
   rules: [{operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/status]}]}
`

// requireClientErrorsAreSeen checks the ratio of KubeClientErrors. The simulated nodes' requests
// count under the API server's job, which is the only one that the alert's current form selects.
// No pod starts afterwards.
func requireClientErrorsAreSeen(t *testing.T, m *harness.Master, p prometheusServer, apiserverJob string) {
	t.Helper()
	webhook := httptest.NewTLSServer(http.NotFoundHandler())
	defer webhook.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw})
	m.CLI("kubectl", "apply", "-f", m.Write("webhooks.yaml", fmt.Sprintf(failingWebhooks, webhook.URL, base64.StdEncoding.EncodeToString(ca))))
	harness.Eventually(t, "the webhooks to take effect", func() error {
		result := m.Try("kubectl", "run", "uncreated", "--image=app", "--dry-run=server")
		return harness.Unless(strings.Contains(result.Stderr, "failed calling webhook"), "%+v", result)
	})
	// A rate counts only what follows a series' first sample, so the errors come in two bursts.
	for burst, expression := range []string{
		`rest_client_requests_total{job=%q, code=~"5.."}`,
		`sum by (instance, job) (rate(rest_client_requests_total{job=%[1]q, code=~"5.."}[5m])) / sum by (instance, job) (rate(rest_client_requests_total{job=%[1]q}[5m])) > 0.01`,
	} {
		for _, app := range []string{"uncreated", "unstarted"} {
			m.CLI("kubectl", "create", "deployment", fmt.Sprint(app, "-", burst), "--image=app", "--replicas=3")
		}
		for _, job := range []string{apiserverJob, "kube-controller-manager"} {
			p.await(fmt.Sprintf(expression, job))
		}
	}
}

// serviceMonitor is the part of the operator's ServiceMonitor that the test understands.
type serviceMonitor struct {
	Metadata struct{ Namespace string }
	Spec     struct {
		JobLabel  string
		Selector  struct{ MatchLabels map[string]string }
		Endpoints []struct {
			Port, Path, Scheme, BearerTokenFile string
			TLSConfig                           struct {
				CAFile, ServerName string
				InsecureSkipVerify bool
			}
			Relabelings []struct{ TargetLabel, Replacement string }
		}
	}
}

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// stockMonitor selects and scrapes as kube-prometheus does for one program.
func stockMonitor(namespace, label, value, port, tls string) string {
	endpoint := func(path string) string {
		return fmt.Sprintf(`{"port": %q, "path": %q, "scheme": "https", "bearerTokenFile": "%s/token", "tlsConfig": {%s}}`, port, path, serviceAccountDir, tls)
	}
	return fmt.Sprintf(`{"metadata": {"namespace": %q}, "spec": {"jobLabel": %q, "selector": {"matchLabels": {%[2]q: %q}}, "endpoints": [%s, %s]}}`,
		namespace, label, value, endpoint("/metrics"), endpoint("/metrics/slis"))
}

// discoveryConfig stands in for the operator: it turns ServiceMonitors into a configuration
// that discovers targets. The directory dir has the service account's files.
func discoveryConfig(t *testing.T, server, dir string, monitors ...string) string {
	serviceLabel := func(name string) string {
		return "__meta_kubernetes_service_label_" + strings.NewReplacer(".", "_", "/", "_").Replace(name)
	}
	config := "global: {scrape_interval: 5s}\nscrape_configs:\n"
	for i, text := range monitors {
		var monitor serviceMonitor
		harness.Must(t, json.Unmarshal([]byte(text), &monitor))
		for _, endpoint := range monitor.Spec.Endpoints {
			rules := fmt.Sprintf("{action: keep, source_labels: [__meta_kubernetes_endpoint_port_name], regex: %q}, {target_label: path, replacement: %q}", endpoint.Port, endpoint.Path)
			for name, value := range monitor.Spec.Selector.MatchLabels {
				rules += fmt.Sprintf(", {action: keep, source_labels: [%s], regex: %q}", serviceLabel(name), value)
			}
			if monitor.Spec.JobLabel != "" {
				rules += fmt.Sprintf(", {source_labels: [%s], target_label: job}", serviceLabel(monitor.Spec.JobLabel))
			}
			for _, rule := range endpoint.Relabelings {
				rules += fmt.Sprintf(", {target_label: %s, replacement: %q}", rule.TargetLabel, rule.Replacement)
			}
			tls := endpoint.TLSConfig
			config += fmt.Sprintf(`- {job_name: "%d%s", metrics_path: %[2]q, scheme: %q, bearer_token_file: %q, relabel_configs: [%s],
   tls_config: {ca_file: %q, server_name: %q, insecure_skip_verify: %t},
   kubernetes_sd_configs: [{role: endpoints, api_server: %q, namespaces: {names: [%s]}, bearer_token_file: %[11]s/token, tls_config: {ca_file: %[11]s/ca.crt}}]}
`, i, endpoint.Path, endpoint.Scheme, endpoint.BearerTokenFile, rules, tls.CAFile, tls.ServerName, tls.InsecureSkipVerify,
				server, monitor.Metadata.Namespace, serviceAccountDir)
		}
	}
	return strings.ReplaceAll(config, serviceAccountDir, dir)
}

// kubePrometheusSetUp has the rights that kube-prometheus gives Prometheus, and a CRD that takes any ServiceMonitor.
const kubePrometheusSetUp = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: prometheus}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: prometheus}, rules: [
  {nonResourceURLs: [/metrics, /metrics/slis], verbs: [get]},
  {apiGroups: [""], resources: [services, endpoints, pods], verbs: [list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: prometheus},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: prometheus}, subjects: [{kind: ServiceAccount, namespace: default, name: prometheus}]}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: servicemonitors.monitoring.coreos.com}, spec: {
  group: monitoring.coreos.com, scope: Namespaced, names: {plural: servicemonitors, kind: ServiceMonitor},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}
`

// Endpoints cannot hold a loopback address, so everything runs in a network of its own.
func TestPrometheusDiscoversAsKubePrometheusDoes(t *testing.T) {
	t.Parallel()
	network, m := hosts.NewNetwork(t), harness.New(t)
	inside := func(command *exec.Cmd) *exec.Cmd {
		entered := network.Command(command.Args...)
		entered.Env = append(command.Environ(), "NO_PROXY=*", "no_proxy=*")
		return entered
	}
	cli := func(args ...string) string {
		t.Helper()
		result := harness.Finish(t, inside(m.Command(args...)))
		if result.Code != 0 {
			t.Fatalf("%v: %+v", args, result)
		}
		return result.Stdout
	}
	address := func(port int) string { return net.JoinHostPort(hosts.Gateway, strconv.Itoa(port)) }
	const settings = "status: {schedulerPort: 10259, controllersPort: 10257}\ncontrollers: {groups: [{name: batch, controllers: [job-controller]}]}\n"
	m.Process = harness.Launch(t, inside(m.StartCommand("--bind-address", hosts.Gateway, "--simulated-nodes", "1", "--config", m.Write("master.yaml", settings))))
	m.AwaitReady()
	cli("kubectl", "apply", "-f", m.Write("set-up.yaml", kubePrometheusSetUp))
	cli("kubectl", "wait", "--for=condition=Established", "crd/servicemonitors.monitoring.coreos.com")
	cli("kubectl", "wait", "--for=create", "configmap/kube-root-ca.crt")
	m.Write("account/token", cli("kubectl", "create", "token", "prometheus"))
	m.Write("account/ca.crt", cli("kubectl", "get", "configmap", "kube-root-ca.crt", `--output=jsonpath={.data.ca\.crt}`))

	discover := func(app string, processes int, more ...string) prometheusServer {
		cli("kubectl", "create", "deployment", app, "--image=app")
		cli("kubectl", "apply", "-f", m.Write("targets.yaml", cli(append([]string{"scrape-config", "--for", "kube-prometheus"}, more...)...)))
		const name, unverified = "app.kubernetes.io/name", `"insecureSkipVerify": true`
		// Debian builds its Prometheus without Kubernetes discovery.
		p := launchPrometheus(t, "prometheus-with-discovery", discoveryConfig(t, "https://"+address(m.SecurePort), m.Path("account"),
			stockMonitor("default", "component", "apiserver", "https", `"serverName": "kubernetes", "caFile": "`+serviceAccountDir+`/ca.crt"`),
			stockMonitor("kube-system", name, "kube-scheduler", "https-metrics", unverified),
			stockMonitor("kube-system", name, "kube-controller-manager", "https-metrics", unverified),
			cli("kubectl", "get", "--namespace=kube-system", "servicemonitor/master-status", "--output=json"),
		), inside, network.Dial)
		// The three programs have /metrics and /metrics/slis. Each further process has its own view.
		p.awaitTargets(map[string]int{
			"apiserver": 2, "kube-scheduler": 2, "kube-controller-manager": 3, "etcd": 1, "master-simulated-nodes": 1, "master": processes - 1,
		})
		requireStockSelectorsMatch(p, "apiserver", processes)
		p.await(`kubernetes_healthcheck{job="kube-scheduler", type="healthz"} == 1`)
		p.await(`informer_queued_items{job="kube-controller-manager", controller_group="batch", resource="jobs"}`)
		return p
	}
	discover("before", 1).Kill()

	unit, dir := m.Split("scheduler")
	m.Write("master.yaml", settings+"without: [scheduler]")
	m.CLI("reload")
	unit.Process = harness.Launch(t, inside(unit.StartCommand("--config", filepath.Join(dir, "master.yaml"))))
	unit.AwaitState("scheduler", supervisor.Running)
	discover("after", 2, "--target", address(unit.StatusPort))

	// This Prometheus is too old to read EndpointSlices, so the test reads them itself.
	harness.Eventually(t, "the Endpoints to be mirrored", func() error {
		ports := strings.Fields(cli("kubectl", "get", "--namespace=kube-system", "endpointslices", "--output=jsonpath={.items[*].ports[*].name}"))
		slices.Sort(ports)
		return harness.Unless(slices.Equal(ports, []string{"controllers-batch", "etcd", "https-metrics", "https-metrics", "process", "simulated-nodes"}), "they have %v", ports)
	})
}
