package e2e

import (
	"net/http"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

// aliasBomb is under 1 MiB, and expands to 2 GB.
var aliasBomb = "x: [&a " + strings.Repeat("s", 1_000_000) + strings.Repeat(", *a", 2000) + "]\n"

func TestNobodyReadsTheLog(t *testing.T) {
	t.Parallel()
	const dropped = "master_log_dropped_lines_total"
	m := harness.New(t)
	m.Write("audit.yaml", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n")
	pipe := m.StartPiped("--simulated-nodes", "1", "-v", "4", "--config",
		m.Write("master.yaml", "apiserver: {args: {audit-log-path: '-', audit-policy-file: "+m.Path("audit.yaml")+"}}\n"))
	m.AwaitReady()
	m.AwaitLog(`"kind":"Event"`)
	m.AwaitSeries("/metrics", dropped, 0)

	pipe.Stall()
	client := m.Client()
	// The log and the audit log both quote each request's URL.
	for range 100 {
		harness.Must(t, client.RESTClient().Get().AbsPath("/version").Param("padding", strings.Repeat("p", 100_000)).Do(t.Context()).Error())
	}
	m.AwaitProblem("the log is dropping lines")
	harness.Contains(t, m.CLI("status"), "the log is dropping lines")
	if code, body := m.Get("/livez", nil); code != http.StatusOK {
		t.Errorf("/livez: %d %s", code, body)
	}
	m.CLI("restart", "scheduler")
	harness.Deploy(t, client, "web", 2)
	if lines, _ := m.Scrape("/metrics").Sum(dropped); lines == 0 {
		t.Errorf("%s is 0", dropped)
	}

	pipe.Resume()
	m.AwaitLog("Dropped lines that could not be written stream=log lines=")
	m.AwaitLog("Dropped lines that could not be written stream=stdout lines=")
	m.AwaitProblem("the log flows again")

	pipe.Stall()
	// A start that fails cannot print its error either, and must still exit.
	second := *m
	second.StartPiped().Stall()
	if code := second.Wait(); code != 1 {
		t.Errorf("a second start in the directory exits with %d", code)
	}
	m.Stop()
}

func TestAliasBombsAreRefused(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	bomb := m.Write("bomb.yaml", aliasBomb)
	admission := m.Write("admission.yaml", "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins: [{name: PodSecurity, path: bomb.yaml}]\n")
	withSettings := func(name, settings string) []string {
		return []string{"config", "validate", "--config", m.Write(name+".config", settings+"\n")}
	}
	for name, args := range map[string][]string{
		"configuration": {"config", "validate", "--config", bomb},
		"import":        {"config", "import", bomb},
		"join file":     {"start", "--join", bomb},
		"kubeconfig":    {"config", "validate", "scheduler", "--kubeconfig", bomb},
		"scheduler":     withSettings("scheduler", "scheduler: {configFile: "+bomb+"}"),
		"policy":        withSettings("policy", "with: [rebalancer]\nrebalancer: {policyFile: "+bomb+"}"),
		"audit policy":  withSettings("audit", "apiserver: {args: {audit-policy-file: "+bomb+"}}"),
		"admission":     withSettings("admission", "apiserver: {args: {admission-control-config-file: "+admission+"}}"),
	} {
		command := m.Command(args...)
		if args[0] == "start" {
			command = m.StartCommand(args[1:]...)
		}
		if result := harness.Finish(t, command); result.Code == 0 || len(result.Stderr) > 2000 || !strings.Contains(result.Stderr, "bomb.yaml:1: this nests deeper than 64 levels or expands") {
			t.Errorf("%s: exit %d: %.2000s", name, result.Code, result.Stderr)
		}
	}
	many := m.Try(withSettings("many", "podCIDRs: [&a ["+strings.Repeat("s", 2000)+"]"+strings.Repeat(", *a", 1999)+"]")...)
	if len(many.Stderr) > 64<<10 || !strings.Contains(many.Stderr, "and 1950 more\n") {
		t.Errorf("2000 mistakes take %d bytes: %.500s", len(many.Stderr), many.Stderr)
	}

	m.Write("manifests/a.yaml", aliasBomb+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: sound}}\n")
	m.Write("manifests/b.yaml", strings.Repeat("---\nwords\n", 1000))
	m.StartReady("api", "addons", "--manifests", m.Path("manifests"))
	m.AwaitProblem("a.yaml:1: this nests deeper than 64 levels or expands")
	m.AwaitProblem("and 951 more")
	m.AwaitLog("and 951 more")
	_, err := m.Client().CoreV1().ConfigMaps("default").Get(t.Context(), "sound", metav1.GetOptions{})
	harness.Must(t, err)
}
