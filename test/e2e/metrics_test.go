package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/metrics"
	"github.com/master/master/test/harness"
)

// monitored is a master with all of monitoring on, each of whose components can
// be broken by taking a file away.
type monitored struct {
	*harness.Master
	schedulerPort, controllersPort int
}

func (m monitored) writeConfig(more string) string {
	return m.Write("master.yaml", fmt.Sprintf(`
status: {profiling: true, schedulerPort: %d, controllersPort: %d}
supervisor: {initialBackoff: 1h, maxBackoff: 1h}
leaderElection: {leaseDuration: 60s, renewDeadline: 55s} # outlasts a slow restart of the API server
scheduler: {configFile: scheduler.yaml}
apiserver: {args: {token-auth-file: %q}}
etcd: {args: {trusted-ca-file: %q}}
%s`, m.schedulerPort, m.controllersPort, m.Path("apiserver-file"), m.Path("etcd-file"), more))
}

// whileBroken runs check while a component is in Backoff for want of its file.
func (m monitored) whileBroken(t *testing.T, component, file string, check func()) {
	harness.Must(t, os.Rename(m.Path(file), m.Path("away")))
	m.Try("restart", component)
	m.AwaitState(component, supervisor.Backoff)
	check()
	harness.Must(t, os.Rename(m.Path("away"), m.Path(file)))
	m.CLI("restart", component)
}

func TestMonitoring(t *testing.T) {
	t.Parallel()
	m := monitored{harness.New(t), harness.Port(t), harness.Port(t)}
	m.Write("scheduler.yaml", schedulerHeader)
	m.Write("apiserver-file", "secret-token,ada,1\n")
	m.Write("etcd-file", "")
	// As if a stock controller-manager had not yet let go of its port.
	occupant, err := net.Listen("tcp", harness.Loopback(m.controllersPort))
	harness.Must(t, err)
	m.StartReady("--simulated-nodes", "1", "-v", "--config", m.writeConfig(""))
	harness.Contains(t, m.CLI("status"), "status.controllersPort: port", "is in use")
	harness.Must(t, occupant.Close())
	harness.Deploy(t, m.Client(), "web", 1)

	// The steps run in order, because the later ones restart and remove components.
	for _, step := range []struct {
		name  string
		check func(*testing.T, monitored)
	}{
		{"views", checkViews}, {"stock ports", checkStockPorts}, {"promises", checkPromisesAreServed},
		{"access", checkMetricsAccess}, {"log", checkLogNamesComponents},
		{"gauges after restarts", checkGaugesAfterRestarts}, {"failure", checkFailureIsReported},
		{"removal", checkRemovedComponent}, {"outages", checkMetricsInOutages},
	} {
		if !t.Run(step.name, func(t *testing.T) { step.check(t, monitored{m.In(t), m.schedulerPort, m.controllersPort}) }) {
			return
		}
	}
}

// processFamilies matches all that the process's own view is known to have.
var processFamilies = regexp.MustCompile(`^(go|process|promhttp|master|rest_client|kubernetes|workqueue|apiserver_delegated|version|(registered|hidden|disabled)_metrics|cardinality_enforcement|dynamic_resource_allocation_resourceclaim)_`)

func checkViews(t *testing.T, m monitored) {
	examples := map[string][]string{
		"etcd":            {"etcd_server_has_leader", "grpc_server_handled_total"},
		"apiserver":       {"apiserver_request_total", "etcd_request_duration_seconds", "apiserver_storage_size_bytes", `workqueue_depth{name="crd_finalizer"}`, "informer_queued_items"},
		"controllers":     {"node_collector_", `workqueue_depth{name="deployment"}`, `leader_election_master_status{name="kube-controller-manager"}`, "informer_queued_items"},
		"scheduler":       {"scheduler_schedule_attempts_total", `leader_election_master_status{name="kube-scheduler"}`, "informer_queued_items"},
		"simulated-nodes": {`workqueue_adds_total{name="simulated_pods"}`},
		"process": {
			"go_goroutines", "process_resident_memory_bytes", "rest_client_requests_total", "kubernetes_build_info", "master_build_info",
			`master_component_time_to_ready_seconds{component="etcd"}`, `master_fenced_writes_total{component="scheduler"}`,
			`master_lease_renewal_duration_seconds_count{component="scheduler",result="success"}`,
		},
	}
	// Series come and go between two scrapes, until the cluster is at rest.
	harness.Eventually(t, "the views to add up to the whole", func() error {
		whole, viewOf := m.Scrape("/metrics"), map[string]string{}
		for view, prefixes := range examples {
			all := m.Scrape("/metrics/" + view)
			for series := range all {
				if other, taken := viewOf[series]; taken {
					t.Fatalf("%s is in both %s and %s", series, other, view)
				}
				if viewOf[series] = view; view == "process" && !processFamilies.MatchString(series) {
					t.Fatalf("%s is in the process's view; if it is a component's, add it to the tables in internal/telemetry/metrics", series)
				}
			}
			for _, prefix := range prefixes {
				if _, found := all.Sum(prefix); !found {
					return fmt.Errorf("%s has no %s", view, prefix)
				}
			}
		}
		return harness.Unless(slices.Equal(slices.Sorted(maps.Keys(whole)), slices.Sorted(maps.Keys(viewOf))), "%d series in all, and %d in the views", len(whole), len(viewOf))
	})

	own := harness.ParseSeries(t, m.CLI("kubectl", "get", "--raw", "/metrics"))
	for prefix, want := range map[string]bool{"apiserver_request_total": true, "go_goroutines": true, "scheduler_": false, `workqueue_depth{name="deployment"}`: false} {
		if _, found := own.Sum(prefix); found != want {
			t.Errorf("the API server's own /metrics has %s: %t", prefix, found)
		}
	}
	m.AwaitSeries("/metrics/process", "master_component_state", 5)
	m.AwaitSeries("/metrics/process", "master_component_leader", 3)
	m.AwaitSeries("/metrics/process", "master_lease_held", 3)
}

func checkStockPorts(t *testing.T, m monitored) {
	harness.Eventually(t, "the port to be opened once it is free", func() error {
		report, err := m.Report()
		return harness.Unless(len(report.Problems) == 0, "%v %v", report.Problems, err)
	})
	admin := harness.Config(t, m.AdminKubeconfig())
	for port, c := range map[int]struct{ has, lacks string }{
		m.schedulerPort:   {"scheduler_pending_pods", "node_collector_"},
		m.controllersPort: {"node_collector_", "scheduler_pending_pods"},
	} {
		if _, body := m.GetFrom(port, "/metrics", admin); !strings.Contains(body, c.has) || strings.Contains(body, c.lacks) || strings.Contains(body, "process_open_fds") {
			t.Errorf("the port with %s serves:\n%s", c.has, body)
		} else {
			harness.Contains(t, body, `go_goroutines{shared_with="apiserver"}`, "rest_client_requests_total")
		}
		for path, want := range map[string]int{"/healthz": http.StatusOK, "/livez": http.StatusOK, "/readyz": http.StatusOK, "/metrics": http.StatusUnauthorized, "/metrics/slis": http.StatusUnauthorized} {
			if code, _ := m.GetFrom(port, path, nil); code != want {
				t.Errorf("anonymous %s on the port with %s: %d", path, c.has, code)
			}
		}
		_, body := m.GetFrom(port, "/metrics/slis", admin)
		for _, family := range []string{"kubernetes_healthcheck{", "kubernetes_healthchecks_total{"} {
			if sum, _ := harness.ParseSeries(t, body).Sum(family); sum != 2 {
				t.Errorf("after one probe of each kind, /metrics/slis has:\n%s", body)
			}
		}
	}
}

func checkMetricsAccess(t *testing.T, m monitored) {
	withToken := func(token string) *rest.Config {
		config := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
		config.BearerToken = strings.TrimSpace(token)
		return config
	}
	// The role that Prometheus' own manifests have.
	m.CLI("kubectl", "create", "clusterrole", "scraper", "--verb=get", "--non-resource-url=/metrics")
	m.CLI("kubectl", "create", "clusterrolebinding", "scraper", "--clusterrole=scraper", "--serviceaccount=default:default")
	harness.Eventually(t, "the binding to hold", func() error {
		result := m.Try("kubectl", "auth", "can-i", "get", "/metrics", "--as=system:serviceaccount:default:default")
		return harness.Unless(result.Code == 0, "%+v", result)
	})

	m.CLI("scrape-config", "--valid-for", "48h")
	issued := rest.AnonymousClientConfig(harness.Config(t, m.AdminKubeconfig()))
	issued.CertFile = filepath.Join(m.Dir, "monitoring", "prometheus.pem")
	issued.KeyFile = issued.CertFile

	const ok, unknown, refused = http.StatusOK, http.StatusUnauthorized, http.StatusForbidden
	for name, c := range map[string]struct {
		as   *rest.Config
		want [4]int
	}{
		"anonymous":       {nil, [4]int{unknown, unknown, unknown, unknown}},
		"a wrong token":   {withToken("wrong"), [4]int{unknown, unknown, unknown, unknown}},
		"a user":          {withToken("secret-token"), [4]int{refused, refused, refused, refused}},
		"a scraper":       {withToken(m.CLI("kubectl", "create", "token", "default")), [4]int{ok, ok, refused, refused}},
		"scrape-config's": {issued, [4]int{ok, ok, ok, refused}},
		"an admin":        {harness.Config(t, m.AdminKubeconfig()), [4]int{ok, ok, ok, ok}},
	} {
		for i, path := range []string{"/metrics", "/metrics/scheduler", "/metrics/resources", "/debug/pprof/goroutine"} {
			if code, _ := m.Get(path, c.as); code != c.want[i] {
				t.Errorf("%s at %s: %d, want %d", name, path, code, c.want[i])
			}
		}
		if code, _ := m.Get("/restart?component=scheduler", c.as); code != http.StatusNotFound {
			t.Errorf("%s at /restart: %d", name, code)
		}
	}
	m.Kubeconfig("a-user")
	expiry, _ := m.Scrape("/metrics/process").Sum(`master_certificate_expiry_timestamp_seconds{kind="issued"`)
	if left := time.Until(time.Unix(int64(expiry), 0)); left < 47*time.Hour || left > 48*time.Hour {
		t.Errorf("the issued credentials should be Prometheus' alone, and they expire in %s", left)
	}
	if code, _ := m.GetFrom(m.SecurePort, "/api/v1/pods", issued); code != refused {
		t.Errorf("the credential of scrape-config lists pods: %d", code)
	}
}

func checkLogNamesComponents(_ *testing.T, m monitored) {
	for _, line := range []string{"etcd: ready to serve client requests", "apiserver: Serving securely", "controllers: Starting controller", "scheduler: Starting Kubernetes Scheduler"} {
		m.AwaitLog(line)
	}
}

func checkGaugesAfterRestarts(t *testing.T, m monitored) {
	// Each object is counted by a collector or gauge that upstream makes once for a process.
	create := func(name string) {
		m.CLI("kubectl", "create", "-f", m.Write("counted.yaml", fmt.Sprintf(`---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[1]s}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /absent}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %[1]s}, spec: {devices: {requests: [{name: a, exactly: {deviceClassName: none}}]}}}
---
{apiVersion: v1, kind: Pod, metadata: {name: %[1]s}, spec: {containers: [{name: a, image: a, resources: {requests: {cpu: "100"}}}]}}
`, name)))
	}
	expect := func(count float64) {
		m.AwaitSeries("/metrics/controllers", "pv_collector_total_pv_count", count)
		m.AwaitSeries("/metrics/controllers", "dynamic_resource_allocation_resource_claims", count)
		m.AwaitSeries("/metrics/scheduler", "scheduler_pending_pods", count)
		m.AwaitSeries("/metrics/resources", "kube_pod_resource_request", 100*count)
	}
	create("first")
	expect(1)
	for _, component := range []string{"apiserver", "controllers", "scheduler"} {
		m.CLI("restart", component)
	}
	create("second")
	expect(2)
	for _, view := range []string{"controllers", "scheduler"} {
		version := fmt.Sprintf(`informer_store_resource_version{group="",name=%q,resource="pods"`, metrics.DefaultLease(view).Name)
		before, _ := m.Scrape("/metrics/" + view).Sum(version)
		m.CLI("kubectl", "label", "pod", "second", view+"=seen")
		harness.Eventually(t, "the new attempt's informers to report", func() error {
			now, _ := m.Scrape("/metrics/" + view).Sum(version)
			return harness.Unless(now > before, "%s stays at %v", version, now)
		})
	}
	m.AwaitSeries("/metrics/process", `master_component_restarts_total{component="scheduler",reason="Requested"}`, 1)

	service := m.Write("service.yaml", `
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.absent.test}
spec: {group: absent.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}
`)
	m.CLI("kubectl", "create", "-f", service)
	m.AwaitSeries("/metrics/apiserver", `aggregator_unavailable_apiservice{name="v1.absent.test"}`, 1)
	m.CLI("kubectl", "delete", "-f", service)
	if strings.Contains(m.Log(), "duplicate metrics collector") {
		t.Error("a restart registered a collector twice")
	}
}

func (m monitored) awaitEvents(t *testing.T, parts ...string) {
	harness.Eventually(t, "Events", func() error {
		events := m.Try("kubectl", "get", "events", "-n", "kube-system").Stdout
		return harness.Unless(!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(events, part) }), "want %q in:\n%s", parts, events)
	})
}

func checkFailureIsReported(t *testing.T, m monitored) {
	watch := harness.Launch(t, m.Command("status", "--watch"))
	holder := m.AwaitState("scheduler", supervisor.Running).Lease.Holder
	watch.AwaitLog(holder)
	m.whileBroken(t, "scheduler", "scheduler.yaml", func() {
		watch.AwaitLog(m.Status("scheduler").NextRetry.Local().Format(time.TimeOnly) + " (in ")
		m.AwaitSeries("/metrics/process", `master_component_state{component="scheduler",state="Backoff"}`, 1)
		m.AwaitSeries("/metrics/process", `master_lease_held{component="scheduler"}`, 0)
		m.AwaitSeries("/metrics/scheduler", "leader_election_master_status", 0)
		if code, body := m.GetFrom(m.schedulerPort, "/healthz", nil); code != http.StatusServiceUnavailable || strings.Contains(body, "scheduler.yaml") {
			t.Errorf("the scheduler's /healthz: %d %s", code, body)
		}
		for path, port := range map[string]int{"/metrics": m.schedulerPort, "/metrics/slis": m.schedulerPort, "/metrics/stock/scheduler": m.StatusPort} {
			if code, _ := m.GetFrom(port, path, harness.Config(t, m.AdminKubeconfig())); code != http.StatusServiceUnavailable {
				t.Errorf("%s of a scheduler that is down: %d", path, code)
			}
		}
		if code, _ := m.GetFrom(m.controllersPort, "/healthz", nil); code != http.StatusOK {
			t.Errorf("the controllers' /healthz: %d", code)
		}
	})
	m.AwaitSeries("/metrics/process", `master_component_restarts_total{component="scheduler",reason="InvalidConfig"}`, 1)
	m.awaitEvents(t, holder+" became leader", holder+" stopped leading", "scheduler failed (InvalidConfig)")
	watch.Stop()
}

func checkMetricsInOutages(t *testing.T, m monitored) {
	prometheus := harness.Config(t, m.Kubeconfig("prometheus", "system:monitoring"))
	// Upstream's storage collector would wait 20 s for etcd.
	prometheus.Timeout = 15 * time.Second
	scrape := func(has, lacks string) {
		if code, body := m.Get("/metrics", prometheus); code != http.StatusOK || !strings.Contains(body, has) || strings.Contains(body, lacks) {
			t.Errorf("want %s and no %s, and got %d with %d bytes", has, lacks, code, len(body))
		}
	}
	m.whileBroken(t, "apiserver", "apiserver-file", func() { scrape("apiserver_request_total", "apiserver_current_inflight_requests") })
	m.whileBroken(t, "etcd", "etcd-file", func() { scrape("etcd_mvcc_put_total", "etcd_server_has_leader") })
	m.awaitEvents(t, "apiserver failed", "etcd failed")
}

func checkRemovedComponent(t *testing.T, m monitored) {
	m.writeConfig("nonsense: true")
	m.Signal(syscall.SIGHUP)
	m.AwaitSeries("/metrics/process", "master_config_last_reload_successful", 0)
	m.writeConfig("without: [scheduler]")
	m.Signal(syscall.SIGHUP)
	m.AwaitSeries("/metrics/process", "master_config_reloads_total", 2)
	m.AwaitSeries("/metrics/process", "master_config_last_reload_successful", 1)

	if code, _ := m.Get("/metrics/scheduler", harness.Config(t, m.AdminKubeconfig())); code != http.StatusNotFound {
		t.Errorf("the view of a component that has left: %d", code)
	}
	for _, prefix := range []string{"scheduler_", `master_component_restarts_total{component="scheduler"`} {
		if _, found := m.Scrape("/metrics").Sum(prefix); found {
			t.Errorf("%s outlives the scheduler", prefix)
		}
	}
	m.AwaitSeries("/metrics/process", `master_lease_held{component="scheduler"}`, 0)
	harness.Eventually(t, "the scheduler's port to be free", func() error {
		listener, err := net.Listen("tcp", harness.Loopback(m.schedulerPort))
		if err == nil {
			listener.Close()
		}
		return err
	})
}

func TestStatusPortWithOwnCertificates(t *testing.T) {
	t.Parallel()
	own := pki.Store(t.TempDir())
	for _, leaf := range []pki.Leaf{
		{Name: "server", Authority: pki.ServingCA, Hosts: []string{"127.0.0.1"}},
		{Name: "client", Authority: pki.ClientCA, User: "admin", Groups: []string{"system:masters"}},
	} {
		harness.Must(t, own.CreateAuthority(leaf.Authority))
		_, err := own.Ensure(leaf)
		harness.Must(t, err)
	}
	m := harness.New(t)
	m.StartReady("api", "--config", m.Write("master.yaml",
		fmt.Sprintf("status: {certFile: %[1]q, keyFile: %[1]q, clientCAFile: %q}", own.LeafFile("server"), own.CACert(pki.ClientCA))))
	admin := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: own.CACert(pki.ServingCA), CertFile: own.LeafFile("client"), KeyFile: own.LeafFile("client")}}
	_, body := m.Get("/metrics/etcd", admin)
	harness.Contains(t, body, "etcd_server_has_leader 1")
	if code, _ := m.Get("/debug/pprof/goroutine", admin); code != http.StatusNotFound {
		t.Errorf("pprof, which was not asked for: %d", code)
	}
	// This client connects as the printed scrape config does.
	byName := &rest.Config{TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(m.Dir, "pki", "serving-ca.crt"), ServerName: "master-status"}}
	if code, _ := m.Get("/livez", byName); code != http.StatusOK {
		t.Errorf("/livez under master's own certificate: %d", code)
	}
}

func TestMonitoringMistakes(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	for _, c := range []struct {
		args []string
		code int
		want string
	}{
		{[]string{"scrape-config"}, 1, "--data-dir"},
		{[]string{"scrape-config", "--target", "https://127.0.0.1:1"}, 2, "HOST:PORT"},
		{[]string{"scrape-config", "--target", "127.0.0.1:1", "--stock", "scheduler=127.0.0.1:1"}, 2, "named twice"},
		{[]string{"scrape-config", "--stock", "etcd=127.0.0.1:1"}, 2, "NAME=HOST:PORT"},
		{[]string{"scrape-config", "--for", "kube-prometeus"}, 2, `did you mean "kube-prometheus"?`},
		{[]string{"scrape-config", "--for", "kube-prometheus", "--valid-for", "1h"}, 2, "leave out"},
		{[]string{"config", "view", "--config", m.Write("ports.yaml", "status: {schedulerPort: 8444}")}, 2, "is the same as statusPort"},
		{[]string{"config", "validate", "--config", m.Write("tls.yaml", "status: {certFile: absent.pem, keyFile: absent.pem}")}, 2, "absent.pem"},
		{[]string{"config", "validate", "--config", m.Write("ca.yaml", "status: {clientCAFile: ca.yaml}")}, 2, "want PEM certificates"},
	} {
		if result := m.Try(c.args...); result.Code != c.code || !strings.Contains(result.Stderr, c.want) {
			t.Errorf("%v: want exit %d and %q: %+v", c.args, c.code, c.want, result)
		}
	}
}
