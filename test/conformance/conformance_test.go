//go:build system

package conformance

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/test/harness"
	"github.com/master/master/test/hosts"
)

// sample has a test or two for each thing that master itself wires up.
var sample = strings.Join([]string{
	"Aggregator Should be able to support",
	"AdmissionWebhook .* should (mutate configmap|be able to deny attaching pod)",
	"CustomResourceConversionWebhook .* from CR v1 to CR v2",
	"Garbage collector should delete",
	"Watchers should",
	"ResourceQuota .* the life of a pod",
	"Deployment RollingUpdateDeployment",
	"Job should run a job to completion",
	"Certificates API",
	"ServiceAccounts",
	"Kubectl (logs|client Kubectl (version|cluster-info))",
	"DNS should provide DNS for (the cluster|services)",
	"Proxy version v1",
	"Services should be able to create a functioning NodePort",
	"Pods should support .* over websockets",
}, "|")

var runsAlone = regexp.MustCompile(`\[(Serial|Disruptive)\]`)

var (
	focus = flag.String("focus", sample, "run the tests whose names match this regular expression")
	procs = flag.Int("procs", 12, "run this many tests at once")
	keep  = flag.Bool("keep", false, "leave the cluster up afterwards, until an interrupt")
)

func TestConformance(t *testing.T) {
	pattern, err := regexp.Compile(*focus)
	harness.Must(t, err)
	all := officialNames(t)
	chosen := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !pattern.MatchString(name) })
	if len(chosen) == 0 {
		t.Fatalf("no conformance test has a name that matches %q", *focus)
	}
	s := newSuite(t, chosen)

	statuses := map[string]string{}
	s.run(t, "parallel", "!Serial && !Disruptive", min(*procs, len(chosen)), statuses)
	if slices.ContainsFunc(chosen, runsAlone.MatchString) {
		s.run(t, "serial", "Serial || Disruptive", 1, statuses)
	}

	var summary strings.Builder
	passed := 0
	for _, name := range chosen {
		status := statusOf(name, statuses)
		fmt.Fprintf(&summary, "%s\t%s\n", status, name)
		if status == "passed" {
			passed++
		} else {
			t.Errorf("%s: %s", status, name)
		}
	}
	harness.WriteFile(t, filepath.Join(s.reports, "summary.txt"), summary.String())
	t.Logf("%d passed, of the %d that were chosen from %d. The reports are in %s.", passed, len(chosen), len(all), s.reports)
	if *keep {
		s.keep(t)
	}
}

// suite is upstream's test program, and a cluster for it.
type suite struct {
	cluster                          *hosts.Cluster
	nodes                            []*hosts.Host
	ginkgo, e2e, kubectl, kubeconfig string
	reports                          string
}

func newSuite(t *testing.T, chosen []string) *suite {
	s := &suite{
		ginkgo:  hosts.Program{Package: "github.com/onsi/ginkgo/v2/ginkgo"}.Build(t),
		e2e:     hosts.Program{Package: "k8s.io/kubernetes/test/e2e", Test: true}.Build(t),
		kubectl: hosts.Kubernetes(t, "kubectl"),
		reports: filepath.Join(harness.Root(), "bin", "conformance"),
	}
	harness.Must(t, os.RemoveAll(s.reports))
	harness.Must(t, os.MkdirAll(s.reports, 0o755))
	images := append(suiteImages(t), hosts.CoreDNSImage(t))

	c := hosts.NewCluster(t, "addons: {builtin: [coredns, kube-proxy]}")
	c.Publish(t, images...)
	s.cluster, s.nodes, s.kubeconfig = c, []*hosts.Host{c.Control, c.Boot(t, "worker")}, c.Control.Kubeconfig(t)
	for _, node := range s.nodes {
		// The newer containerd takes minutes to compile, and only one test needs it.
		if slices.ContainsFunc(chosen, func(name string) bool { return strings.Contains(name, "ImageVolume") }) {
			node.UpgradeContainerd(t)
		}
		node.InstallKubeadm(t)
		c.Join(t, node)
		c.ConnectPods(t, node)
	}
	c.Master(t, "wait")
	return s
}

func (s *suite) command(ginkgoFlags ...string) *exec.Cmd {
	return s.cluster.Command(slices.Concat(
		[]string{s.ginkgo, "--no-color", "--silence-skips", "--timeout=3h"}, ginkgoFlags,
		[]string{s.e2e, "--", "--provider=skeleton", "--kubeconfig=" + s.kubeconfig, "--kubectl-path=" + s.kubectl},
	)...)
}

// run runs the chosen tests that have the labels, once each, and adds their statuses.
func (s *suite) run(t *testing.T, phase, labels string, procs int, statuses map[string]string) {
	report := phase + ".xml"
	log, err := os.Create(filepath.Join(s.reports, phase+".log"))
	harness.Must(t, err)
	defer log.Close()
	t.Logf("Running the %s tests. Their output goes to %s.", phase, log.Name())
	command := s.command("--focus="+*focus, "--label-filter=Conformance && ("+labels+")", fmt.Sprintf("--procs=%d", procs),
		"--output-dir="+s.reports, "--junit-report="+report)
	command.Stdout, command.Stderr = log, log
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := command.Run(); err != nil {
		t.Errorf("the %s tests: %v", phase, err)
	}
	readReport(t, filepath.Join(s.reports, report), statuses)
}

// keep writes scripts that reach the cluster, and waits for an interrupt.
func (s *suite) keep(t *testing.T) {
	scripts := map[string]string{"rerun": commandLine(s.command("-v", "--label-filter=Conformance", "--focus=$1"))}
	for _, node := range s.nodes {
		scripts[node.Name] = commandLine(node.Command("$@"))
	}
	for name, script := range scripts {
		path := filepath.Join(s.reports, name)
		harness.Must(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o700))
		// The script names a process by an ID, which the kernel will reuse.
		t.Cleanup(func() { os.Remove(path) })
	}
	t.Logf("The cluster stays up until you press Ctrl-C. In %s, `./rerun REGEXP` runs tests, and `./control COMMAND` and `./worker COMMAND` run commands on the hosts.", s.reports)
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	<-ctx.Done()
}

// commandLine puts each word in double quotes, so that the shell expands a script's arguments.
func commandLine(command *exec.Cmd) string {
	return `exec "` + strings.Join(command.Args, `" "`) + `"`
}
