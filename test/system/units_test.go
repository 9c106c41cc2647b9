//go:build system

package system

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestUnitsAndPods(t *testing.T) {
	m := harness.Run(t, "api")
	t.Run("systemd accepts the units", func(t *testing.T) { checkUnitFiles(t, m.In(t)) })
	t.Run("a pod's own credentials", func(t *testing.T) { checkInCluster(t, m.In(t)) })
}

func checkUnitFiles(t *testing.T, m *harness.Master) {
	requireProgram(t, "systemd-analyze")
	// systemd-analyze requires the program to exist.
	program := harness.Build(t, harness.MasterProgram)
	shipped, _ := filepath.Glob(filepath.Join(harness.Root(), "deploy", "*.service"))
	var units []string
	for _, path := range shipped {
		text, err := os.ReadFile(path)
		harness.Must(t, err)
		units = append(units, m.Write(filepath.Base(path), strings.ReplaceAll(string(text), "/usr/bin/master", program)))
	}
	for service, args := range map[string][]string{
		"master-scheduler": {"scheduler"}, "kube-scheduler": {"scheduler", "--stock"}, "kube-controller-manager": {"controllers", "--stock"},
	} {
		dir := m.Path(service + ` 100% "$x"`)
		m.CLI(append([]string{"split", "--output", dir, "--program", program}, args...)...)
		text, err := os.ReadFile(filepath.Join(dir, service+".service"))
		harness.Must(t, err)
		units = append(units, m.Write(service+".service", string(text)))
	}
	// systemd-analyze only warns about a setting that it ignores, so any output is a failure.
	if result := harness.Finish(t, exec.Command("systemd-analyze", append([]string{"verify"}, units...)...)); len(shipped) == 0 || result != (harness.Result{}) {
		t.Errorf("systemd-analyze verify %v: %+v", units, result)
	}
}

func checkInCluster(t *testing.T, m *harness.Master) {
	settings, token := m.ApplySecondScheduler()
	pod := harness.New(t)
	ca, err := os.ReadFile(filepath.Join(m.Dir, "pki", "serving-ca.crt"))
	harness.Must(t, err)
	pod.Write("serviceaccount/token", token)
	pod.Write("serviceaccount/ca.crt", string(ca))
	pod.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", fmt.Sprint("KUBERNETES_SERVICE_PORT=", m.SecurePort)}
	start := pod.StartCommand("--config", settings, "--bind-address", "127.0.0.1")
	const mount = `mount -t tmpfs tmpfs /run && mkdir -p /run/secrets/kubernetes.io && cp -r "$0" /run/secrets/kubernetes.io && exec "$@"`
	inside := exec.Command("unshare", append([]string{"--map-root-user", "--mount", "sh", "-c", mount, pod.Path("serviceaccount")}, start.Args...)...)
	inside.Env = start.Env
	pod.Process = harness.Launch(t, inside)
	if lease := pod.AwaitState("scheduler", supervisor.Running).Lease; lease.Namespace != "second-scheduler" {
		t.Errorf("its Lease is %+v", lease)
	}
}
