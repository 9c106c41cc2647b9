package reload

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

func writeFile(t *testing.T, dir, name, content string) {
	t.Helper()
	if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

// resolveIn writes the settings to a file in dir, and resolves that file.
func resolveIn(t *testing.T, dir, settings string) *wiring.Spec {
	t.Helper()
	writeFile(t, dir, "master.yaml", "apiVersion: master/v1\nkind: MasterConfig\n"+settings)
	cfg, err := config.Load(filepath.Join(dir, "master.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	spec, err := wiring.Resolve(cfg, datadir.Dir(filepath.Join(dir, "data")), wiring.Extensions{})
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestChangesThatNeedARestartOfTheProcess(t *testing.T) {
	const kubeconfig = `{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: c, context: {cluster: c}}]}`
	for _, c := range []struct{ name, before, after, want string }{
		{"nothing", "", "", ""},
		{"a default that is spelled out", "", "securePort: 6443", ""},
		{"a setting that moves into args", "securePort: 7443", "apiserver: {args: {secure-port: 7443}}", ""},
		{"a component's flag", "", "apiserver: {args: {max-requests-inflight: 10}}", ""},
		{"components under a Lease", "", "with: [rebalancer]\nwithout: [scheduler]", ""},
		{"a name in the certificate", "", "tlsSANs: [lb.example]", ""},
		{"another external etcd", "etcd: {servers: [https://a]}", "etcd: {servers: [https://b]}", ""},

		{"the bound address", "", "bindAddress: 127.0.0.2", "bindAddress"},
		{"the API port", "", "securePort: 7443", "securePort"},
		{"the API port in args", "", "apiserver: {args: {secure-port: 7443}}", "securePort"},
		{"the status port", "", "statusPort: 9444", "statusPort"},
		{"the kubeconfig", "kubeconfig: a", "kubeconfig: b", "kubeconfig"},
		{"the log format", "", "logging: {format: json}", "logging.format"},
		{"the verbosity in args", "", "scheduler: {args: {v: 2}}", ""},
		{"profiling", "", "status: {profiling: true}", "status"},
		{"the backoff", "", "supervisor: {maxBackoff: 1m}", "supervisor"},
		{"a move to an external etcd", "", "etcd: {servers: [https://a]}", "whether etcd runs"},
		{"an added API server", "components: [etcd]", "components: [api]", "whether apiserver runs"},
		{"several settings, in order", "", "kubeconfig: a\nstatusPort: 9444", "kubeconfig, statusPort, whether apiserver runs, whether etcd runs"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, "a", kubeconfig)
			writeFile(t, dir, "b", kubeconfig)
			if got := strings.Join(needRestart(resolveIn(t, dir, c.before), resolveIn(t, dir, c.after)), ", "); got != c.want {
				t.Errorf("a restart is needed for %q, want %q", got, c.want)
			}
		})
	}
}

func revisions(spec *wiring.Spec) map[string]string {
	byName := map[string]string{}
	for _, c := range spec.Components {
		byName[c.Name] = c.Revision(context.Background())
	}
	return byName
}

// expectRevised checks which of the components that run both before and after have a new revision.
func expectRevised(t *testing.T, before, after map[string]string, want string) {
	t.Helper()
	revised := slices.DeleteFunc(slices.Sorted(maps.Keys(before)), func(name string) bool {
		revision, runs := after[name]
		return !runs || revision == before[name]
	})
	if got := strings.Join(revised, " "); got != want {
		t.Errorf("the components with a new revision are %q, want %q", got, want)
	}
}

func TestComponentsThatASettingRestarts(t *testing.T) {
	group := func(fields string) string { return "controllers:\n  groups: [{name: batch, " + fields + "}]\n" }
	jobs := group("controllers: [job]")
	for _, c := range []struct{ name, before, after, want string }{
		{"nothing", jobs, jobs, ""},
		{"a setting that moves to another line", "scheduler: {args: {kube-api-qps: 7}}", "\n\nscheduler: {args: {kube-api-qps: 7}}", ""},
		{"a setting that moves into args", "securePort: 7443", "apiserver: {args: {secure-port: 7443}}", ""},
		{"a name in the certificate", "", "tlsSANs: [lb.example]", ""},
		{"the snapshot schedule", "", "snapshots: {keep: 3}", ""},
		{"an added component", "", "with: [rebalancer]", ""},
		{"a flag of etcd", "", "etcd: {args: {snapshot-count: 500}}", "etcd"},
		{"a flag of the API server", "", "apiserver: {args: {max-requests-inflight: 10}}", "apiserver"},
		{"the scheduler's client", "", "scheduler: {clientConnection: {qps: 7}}", "scheduler"},
		{"the top-level client", jobs, jobs + "clientConnection: {qps: 7}", "controllers controllers-batch scheduler"},
		{
			"a top-level setting that a section overrides", "scheduler: {clientConnection: {qps: 9}}",
			"scheduler: {clientConnection: {qps: 9}}\nclientConnection: {qps: 7}", "controllers",
		},
		{"the pod range", "", "podCIDRs: [10.1.0.0/16]", "controllers"},
		{"the service range", "", "serviceCIDRs: [10.0.0.0/24]", "apiserver controllers"},
		{"a new group", "", jobs, "controllers"},
		{"a group's client", jobs, group("controllers: [job], clientConnection: {qps: 7}"), "controllers-batch"},
		{"a group's controllers", jobs, group("controllers: [job, cronjob]"), "controllers controllers-batch"},
		{"a flag of the controllers", jobs, jobs + "  args: {concurrent-job-syncs: 9}", "controllers controllers-batch"},
		{"the rebalancer's margin", "with: [rebalancer]", "with: [rebalancer]\nrebalancer: {margin: 77}", "rebalancer"},
		{"GPU sharing", "with: [rebalancer]", "with: [rebalancer]\nscheduler: {sharedGPU: true}", "apiserver rebalancer scheduler"},
		{"the number of simulated nodes", "simulatedNodes: {count: 1}", "simulatedNodes: {count: 2}", "simulated-nodes"},
		{"a corrected mistake", "scheduler: {args: {feature-gates: Nonsense=true}}", "", "scheduler"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			before := revisions(resolveIn(t, dir, c.before))
			expectRevised(t, before, revisions(resolveIn(t, dir, c.after)), c.want)
		})
	}
}

func TestComponentsThatAFileRestarts(t *testing.T) {
	const (
		settings = "with: [rebalancer]\nscheduler: {configFile: scheduler.yaml}\napiserver: {args: {audit-policy-file: DIR/audit.yaml}}"
		profiles = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\n"
	)
	for _, c := range []struct{ name, file, content, want string }{
		{"the same content", "scheduler.yaml", profiles, ""},
		{"a file that nothing names", "other.yaml", "new", ""},
		{"the scheduler's file", "scheduler.yaml", profiles + "parallelism: 3", "rebalancer scheduler"},
		{"a file that a flag names", "audit.yaml", "new", "apiserver"},
	} {
		t.Run(c.name, func(t *testing.T) {
			dir := t.TempDir()
			writeFile(t, dir, "scheduler.yaml", profiles)
			writeFile(t, dir, "audit.yaml", "old")
			spec := resolveIn(t, dir, strings.Replace(settings, "DIR", dir, 1))
			before := revisions(spec)
			writeFile(t, dir, c.file, c.content)
			expectRevised(t, before, revisions(spec), c.want)
		})
	}
}
