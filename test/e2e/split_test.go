package e2e

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// operator types the commands of docs/splitting.md. It has an /etc of its own,
// and plays systemd.
type operator struct {
	t        *testing.T
	master   *harness.Master
	services map[string]*harness.Process
}

func splittingProcedure(t *testing.T) (blocks []string) {
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "splitting.md"))
	harness.Must(t, err)
	for _, match := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	return blocks
}

func (o operator) run(block, stockProgram string) (output string) {
	o.t.Helper()
	for line := range strings.Lines(strings.NewReplacer("sudo ", "", "/etc/", o.master.Path("etc")+"/").Replace(block)) {
		words := strings.Fields(line)
		if words[0] == "systemctl" {
			o.systemctl(words[1], words[len(words)-1])
			continue
		}
		if words[1] == "split" {
			line = fmt.Sprint(strings.TrimSpace(line), " --status-port ", harness.Port(o.t))
		}
		if slices.Contains(words, "--stock") {
			line += " --program " + harness.Build(o.t, stockProgram)
		}
		shell := exec.Command("sh", "-c", line)
		shell.Env = append(o.master.Command().Env, "PATH="+filepath.Dir(harness.Build(o.t, harness.MasterProgram))+":"+os.Getenv("PATH"))
		result := harness.Finish(o.t, shell)
		if result.Code != 0 {
			o.t.Fatalf("%s: %+v", line, result)
		}
		output += result.Stdout
	}
	return output
}

func (o operator) systemctl(verb, service string) {
	o.t.Helper()
	switch verb {
	case "enable":
		o.services[service] = harness.Launch(o.t, harness.UnitCommand(o.t, o.master.Path("etc/systemd/system/"+service+".service")))
	case "disable":
		o.services[service].RequireAlive()
		o.services[service].Signal(syscall.SIGTERM)
		o.services[service].Wait()
	case "reload":
		reload(o.t, o.master, "Reloaded")
	default:
		o.t.Fatalf("systemctl %s is not played here", verb)
	}
}

// reload sends SIGHUP, and waits for the log to give an outcome.
func reload(t *testing.T, m *harness.Master, outcome string) {
	t.Helper()
	logged := len(m.Log())
	m.Signal(syscall.SIGHUP)
	harness.Eventually(t, "the outcome of a reload", func() error {
		// Without the space, this would match a path with the test's name in it.
		return harness.Unless(strings.Contains(m.Log()[logged:], " Reload"), "there is none")
	})
	if log := m.Log()[logged:]; !strings.Contains(log, outcome) {
		t.Fatalf("the reload did not say %q:\n%s", outcome, log)
	}
}

func TestSplitToOursToStockAndBack(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	harness.Must(t, os.MkdirAll(m.Path("etc/systemd/system"), 0o700))
	m.Write("etc/master/scheduler.yaml", schedulerHeader+"percentageOfNodesToScore: 50\n")
	settings := `simulatedNodes: {count: 3}
featureGates: {ContextualLogging: true}
scheduler:
  configFile: scheduler.yaml
  leaderElection: {resourceNamespace: scheduling, resourceName: mine}
controllers:
  groups: [{name: batch, controllers: [job, cronjob-controller], disabledInStock: true}]
`
	file := m.Write("etc/master/master.yaml", settings)
	harness.Build(t, harness.StockScheduler)
	harness.Build(t, harness.StockControllerManager)
	m.StartReady(append(m.AuditArgs(), "--config", file)...)
	load := harness.StartLoad(t, m.Client())
	o, procedure := operator{t, m, map[string]*harness.Process{}}, splittingProcedure(t)

	for _, c := range []struct{ component, stockService, stockProgram, user string }{
		{"scheduler", "kube-scheduler", harness.StockScheduler, "system:kube-scheduler"},
		{"controllers", "kube-controller-manager", harness.StockControllerManager, "system:serviceaccount:kube-system:replicaset-controller"},
		{"controllers-batch", "kube-controllers-batch", harness.StockControllerManager, "system:serviceaccount:kube-system:job-controller"},
	} {
		step := func(i int) string {
			t.Log(c.component, "step", i)
			output := o.run(strings.NewReplacer("kube-scheduler", c.stockService, "scheduler", c.component).Replace(procedure[i]), c.stockProgram)
			load.AwaitProgress()
			return output
		}
		unit := harness.New(t)
		unit.Dir = m.Path("etc/master/" + c.component + "/data")

		harness.Contains(t, step(0), "systemctl enable --now master-"+c.component, "`without` in "+file, "scrape-config --target")
		unit.Process = o.services["master-"+c.component]
		unit.AwaitState(c.component, supervisor.Standby)
		keys, _ := filepath.Glob(m.Path("etc/master/" + c.component + "/*.key"))
		if signs := c.component == "controllers"; (len(keys) > 0) != signs {
			t.Errorf("the unit of %s has the keys %v", c.component, keys)
		}

		step(1)
		unit.AwaitState(c.component, supervisor.Running)

		harness.Contains(t, step(2), "you lose", "fence")
		if !slices.ContainsFunc(m.AuditedWrites(), func(write harness.Write) bool {
			return write.User == c.user && write.Accepted() && write.Resource != "leases" && strings.HasPrefix(write.UserAgent, "kube-")
		}) {
			t.Errorf("the stock program did no work as %s", c.user)
		}
		if c.component == "controllers" {
			m.Write("etc/master/master.yaml", strings.Replace(settings, "disabledInStock: true", "", 1)+"without: [controllers]\n")
			reload(t, m, "Reloaded")
			m.Await("controllers-batch", "to wait under the stock program", func(status supervisor.Status) bool {
				return status.State == supervisor.Waiting && strings.Contains(status.Detail, "a stock controller manager")
			})
			m.Write("etc/master/master.yaml", settings)
		}

		step(3)
		m.AwaitState(c.component, supervisor.Running)

		harness.Contains(t, m.CLI("kubectl", "get", "clusterrolebindings"), "master:"+c.component+".unit")
		step(4)
	}
	if left := m.CLI("kubectl", "get", "clusterrolebindings,clusterroles,roles,rolebindings", "-A"); strings.Contains(left, ".unit") {
		t.Errorf("the retired units have rights left:\n%s", left)
	}
	records, _ := filepath.Glob(filepath.Join(m.Dir, "pki", "issued", "*"))
	if keys, _ := filepath.Glob(m.Path("etc/master/*/*")); len(records)+len(keys) > 0 {
		t.Errorf("the retired units have left %v and %v", records, keys)
	}
	harness.Must(t, load.Finish())
	m.RequireNoDuels()
	if api := m.Status("apiserver"); api.Restarts != 0 {
		t.Errorf("the API server was restarted: %+v", api)
	}
}

func TestSplitUnit(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady("api", "scheduler", "--config", m.Write("master.yaml", "certificates: {lifetime: 40s}"))
	awkward := m.Path(`a b%i$HOME"`)
	harness.Contains(t, m.CLI("split", "scheduler", "--output", awkward, "--status-port", fmt.Sprint(harness.Port(t))),
		"command line names scheduler", "this host only")
	for _, c := range []struct{ args, want string }{
		{"apiserver --port 1234", "set endpoint"}, {"scheduler --port 1234", "for etcd and apiserver"},
		{"schedular", `did you mean "scheduler"`}, {"simulated-nodes --stock", "no stock program"},
	} {
		result := m.Try(append([]string{"split", "--output", m.Path("refused")}, strings.Fields(c.args)...)...)
		if _, err := os.Stat(m.Path("refused")); result.Code != 2 || !strings.Contains(result.Stderr, c.want) || err == nil {
			t.Errorf("split %s: %+v", c.args, result)
		}
	}
	harness.Contains(t, m.Try("split", "scheduler", "--output", awkward).Stderr, "nothing is overwritten")

	pairFile, kubeconfig := filepath.Join(awkward, "scheduler-client.pem"), filepath.Join(awkward, "scheduler.kubeconfig")
	first, err := tls.LoadX509KeyPair(pairFile, pairFile)
	harness.Must(t, err)
	unit := harness.New(t)
	unit.Dir, unit.Process = filepath.Join(awkward, "data"), harness.Launch(t, harness.UnitCommand(t, filepath.Join(awkward, "master-scheduler.service")))
	unit.AwaitState("scheduler", supervisor.Standby)
	harness.Contains(t, m.Try("kubectl", "--kubeconfig", kubeconfig, "get", "secrets").Stderr, "Forbidden")

	// Twice, so that the second request is made with a renewed certificate.
	harness.Eventually(t, "two renewals", func() error {
		return harness.Unless(strings.Count(unit.Log(), "Renewed the unit's certificate") >= 2, "%s", unit.Log())
	})
	renewed, err := tls.LoadX509KeyPair(pairFile, pairFile)
	harness.Must(t, err)
	if renewed.Leaf.Subject.String() != first.Leaf.Subject.String() || !renewed.Leaf.NotAfter.After(first.Leaf.NotAfter) {
		t.Errorf("%s until %s became %s until %s", first.Leaf.Subject, first.Leaf.NotAfter, renewed.Leaf.Subject, renewed.Leaf.NotAfter)
	}

	other := renewed.Leaf.Subject
	other.CommonName = "system:kube-controller-manager"
	request, err := certutil.MakeCSR(renewed.PrivateKey, &other, nil, nil)
	harness.Must(t, err)
	requests := kubernetes.NewForConfigOrDie(harness.Config(t, kubeconfig)).CertificatesV1().CertificateSigningRequests()
	_, err = requests.Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{Name: "other"},
		Spec:       certificatesv1.CertificateSigningRequestSpec{Request: request, SignerName: "master.internal/unit", Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	harness.Eventually(t, "another subject to be denied", func() error {
		row := m.CLI("kubectl", "get", "csr", "other")
		return harness.Unless(strings.Contains(row, "Denied"), "%s", row)
	})

	// Without its record, the unit is like one that the first release has split.
	unit.Stop()
	records, _ := filepath.Glob(filepath.Join(m.Dir, "pki", "issued", "*.unit.json"))
	harness.Must(t, errors.Join(os.Remove(records[0]), os.Remove(filepath.Join(awkward, "unit.json"))))
	m.Stop()
	m.SecurePort = harness.Port(t)
	m.StartReady("api")
	m.AwaitProblem("was left behind")
	m.CLI("kubectl", "delete", "role", "-n", "kube-system", "master:scheduler:kube-scheduler")
	m.Stop()
	m.StartReady("api")
	harness.Eventually(t, "the start to update the unit's rights", func() error {
		result := m.Try("kubectl", "get", "role", "-n", "kube-system", "master:scheduler:kube-scheduler")
		return harness.Unless(result.Code == 0, "%s", result.Stderr)
	})
	harness.WriteFile(t, filepath.Join(awkward, "notes.txt"), "mine")
	harness.Contains(t, m.Try("retire", "elsewhere").Stderr, "master-scheduler-")
	harness.Contains(t, m.CLI("retire", awkward), "Retired master-scheduler-", "still holds notes.txt.")
	m.AwaitNoProblem("was left behind")
	if listed := m.CLI("certs", "list") + m.CLI("kubectl", "get", "roles", "-n", "kube-system"); strings.Contains(listed, "master-scheduler-") || strings.Contains(listed, "master:scheduler") {
		t.Errorf("the unit's records or rights are left:\n%s", listed)
	}
}
