//go:build system

package system

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestPrometheusRuleCases(t *testing.T) {
	t.Parallel()
	if result := harness.Finish(t, prometheusCommand(t, "promtool", "test", "rules", monitoringFile("rules_test.yaml"))); result.Code != 0 {
		t.Error(result.Stdout, result.Stderr)
	}
}

func TestPrometheusAllInOne(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	schedulerFile := m.Write("scheduler.yaml", "")
	m.StartReady("--simulated-nodes", "1", "--scheduler-arg", "config="+schedulerFile)
	harness.Deploy(t, m.Client(), "web", 1)
	p, mixin := startPrometheus(t, m.CLI("scrape-config")), startPrometheus(t, m.CLI("scrape-config", "--for", "kubernetes-mixin"))
	p.awaitTargets(map[string]int{"master": 1, "etcd": 1, "apiserver": 1, "kube-controller-manager": 1, "kube-scheduler": 1, "master-simulated-nodes": 1})
	p.requireNothingDoubled()
	requireShippedQueriesHaveSeries(t, p)
	requireOwnFamiliesPassLint(t, m)
	mixin.awaitTargets(map[string]int{"master": 1, "etcd": 1, "kube-apiserver": 1, "kube-controller-manager": 1, "kube-scheduler": 1, "master-simulated-nodes": 1})
	requireStockSelectorsMatch(mixin, "kube-apiserver", 1)
	requireShippedQueriesHaveSeries(t, mixin)

	m.Write("scheduler.yaml", "profiles: [")
	m.Try("restart", "scheduler")
	p.await(`ALERTS{alertname="MasterComponentInBackoff", component="scheduler", alertstate="firing"}`)
	p.await(`ALERTS{alertname="MasterNoLeader", component="scheduler"}`)
	// The stock alerts for a program that is down look only at up.
	mixin.await(`max(up{job="kube-scheduler"}) == 0 and min(up{job!="kube-scheduler"}) == 1`)
	if others, err := p.query(`ALERTS{component!="scheduler", alertstate="firing"}`); len(others) > 0 || err != nil {
		t.Errorf("other alerts fire too: %v (%v)", others, err)
	}
}

func TestPrometheusSplit(t *testing.T) {
	t.Parallel()
	const groups = "controllers: {groups: [{name: batch, controllers: [job-controller]}]}\n"
	m := harness.New(t)
	m.StartReady("--simulated-nodes", "1", "--config", m.Write("master.yaml", groups))

	unit, dir := m.Split("scheduler")
	unit.StartReady("--config", filepath.Join(dir, "master.yaml"))
	m.Write("master.yaml", groups+"without: [scheduler]")
	m.Signal(syscall.SIGHUP)
	unit.AwaitState("scheduler", supervisor.Running)
	harness.Deploy(t, m.Client(), "web", 1)
	m.CLI("kubectl", "create", "job", "once", "--image=app")

	p := startPrometheus(t, m.CLI("scrape-config", "--target", harness.Loopback(unit.StatusPort)))
	mixin := startPrometheus(t, m.CLI("scrape-config", "--for", "kubernetes-mixin", "--target", harness.Loopback(unit.StatusPort)))
	requireStockSelectorsMatch(mixin, "kube-apiserver", 2)
	p.awaitTargets(map[string]int{"master": 2, "etcd": 1, "apiserver": 1, "kube-controller-manager": 2, "kube-scheduler": 1, "master-simulated-nodes": 1})
	p.requireNothingDoubled()
	requireShippedQueriesHaveSeries(t, p)
	p.await(`job_controller_job_syncs_total{job="kube-controller-manager", controller_group="batch"}`)
	p.await(`workqueue_adds_total{job="kube-controller-manager", controller_group="batch", name="job"}`)
	if strays, err := p.query(`{__name__=~"(etcd|scheduler|node_collector)_.+", job="master"}`); len(strays) > 0 || err != nil {
		t.Errorf("a process reports on components that it does not run: %v (%v)", strays, err)
	}
	requireClientErrorsAreSeen(t, m, mixin, "kube-apiserver")
}

func TestPrometheusWithStockScheduler(t *testing.T) {
	t.Parallel()
	m, port := harness.Run(t, "api"), harness.Port(t)
	m.CLI("split", "scheduler", "--stock", "--output", m.Path("stock"), "--status-port", strconv.Itoa(port), "--program", harness.Build(t, harness.StockScheduler))
	stock := harness.Launch(t, harness.UnitCommand(t, m.Path("stock/kube-scheduler.service")))

	p := startPrometheus(t, m.CLI("scrape-config", "--stock", "scheduler="+harness.Loopback(port)))
	p.awaitTargets(map[string]int{"master": 1, "etcd": 1, "apiserver": 1, "kube-scheduler": 1})
	p.await(`scheduler_pending_pods{job="kube-scheduler"}`)
	p.await(`master_lease_held{component="scheduler"} == 1 unless on () ALERTS{alertname="MasterNoLeader"}`)
	// The Lease still names the killed scheduler, and only stops being renewed.
	stock.Kill()
	p.await(`ALERTS{alertname="MasterNoLeader", component="scheduler"}`)
}

// selector matches the selectors in our queries: a name with an underscore, and any matchers.
var selector = regexp.MustCompile(`\b[a-z]+_[a-z_]+(\{[^}]*\})?(\()?`)

// groupingLabels matches a list of label names, which are not selectors.
var groupingLabels = regexp.MustCompile(`\b(by|without|on|ignoring) \([^)]*\)`)

func requireShippedQueriesHaveSeries(t *testing.T, p prometheusServer) {
	for _, expression := range shippedQueries(t) {
		expression = strings.ReplaceAll(expression, "$__rate_interval", "1m")
		if _, err := p.query(expression); err != nil {
			t.Error(err)
		}
		found := slices.DeleteFunc(selector.FindAllString(groupingLabels.ReplaceAllString(expression, ""), -1),
			func(match string) bool { return strings.HasSuffix(match, "(") }) // a function
		if len(found) == 0 {
			t.Errorf("no selector was found in %s", expression)
		}
		for _, series := range found {
			p.await(series)
		}
	}
}

func shippedQueries(t *testing.T) []string {
	type query struct{ Expr string }
	var shipped struct {
		Groups []struct{ Rules []query }
		Panels []struct{ Targets []query }
	}
	rules, err := os.ReadFile(monitoringFile("rules.yaml"))
	harness.Must(t, err)
	harness.Must(t, yaml.Unmarshal(rules, &shipped))
	dashboard, err := os.ReadFile(monitoringFile("dashboard.json"))
	harness.Must(t, err)
	harness.Must(t, json.Unmarshal(dashboard, &shipped))
	if len(shipped.Groups) == 0 || len(shipped.Panels) == 0 {
		t.Fatalf("the rules or the dashboard are empty: %+v", shipped)
	}

	var queries []query
	for _, group := range shipped.Groups {
		queries = append(queries, group.Rules...)
	}
	for _, panel := range shipped.Panels {
		queries = append(queries, panel.Targets...)
	}
	var expressions []string
	for _, q := range queries {
		expressions = append(expressions, q.Expr)
	}
	return expressions
}

func requireOwnFamiliesPassLint(t *testing.T, m *harness.Master) {
	_, scrape := m.Get("/metrics", harness.Config(t, m.AdminKubeconfig()))
	own := strings.Join(regexp.MustCompile(`(?m)^(# (HELP|TYPE) )?master_.*\n`).FindAllString(scrape, -1), "")
	harness.Contains(t, own, "master_component_state")
	lint := prometheusCommand(t, "promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(own)
	if result := harness.Finish(t, lint); result.Code != 0 {
		t.Error(result.Stdout, result.Stderr)
	}
}
