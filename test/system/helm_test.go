//go:build system

package system

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/master/master/test/harness"
)

// TestHelm runs the two scripts under "Helm" in the manual.
func TestHelm(t *testing.T) {
	t.Parallel()
	requireProgram(t, "helm")
	page, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "addons.md"))
	harness.Must(t, err)
	_, section, _ := strings.Cut(string(page), "\n## Helm\n")
	scripts := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, 2)

	m := harness.New(t)
	m.Write("manifests/.keep", "")
	m.StartReady("--simulated-nodes", "1", "--manifests", m.Path("manifests"))
	chart := filepath.Join(harness.Root(), "test", "system", "testdata", "chart")
	paths := strings.NewReplacer("/var/lib/master", m.Dir, "/etc/master/manifests", m.Path("manifests"), " ./chart", " "+chart, "/path/to/chart", chart)
	run := func(script string) string {
		t.Helper()
		command := exec.Command("sh", "-ec", paths.Replace(script))
		command.Env = append(m.Command().Env, "HOME="+m.Path("home"), "PATH="+filepath.Dir(m.Command().Path)+":"+os.Getenv("PATH"))
		result := harness.Finish(t, command)
		if result.Code != 0 {
			t.Fatalf("exit %d from\n%s\n%s", result.Code, script, result.Stderr)
		}
		return result.Stdout
	}

	harness.Contains(t, run(scripts[0][1]+"helm uninstall shop --namespace shop --wait"), "STATUS: deployed", "Succeeded", "uninstalled")
	m.CLI("kubectl", "delete", "crd/widgets.example.com")
	m.CLI("kubectl", "--namespace", "shop", "delete", "job/migrate", "pod/check")

	run(scripts[1][1])
	m.CLI("wait", "--timeout", harness.Timeout.String())
	if got := m.CLI("kubectl", "--namespace", "shop", "get", "deployments,widgets,jobs", "-o", "name"); got != "deployment.apps/web\nwidget.example.com/first\n" {
		t.Errorf("the namespace has\n%s", got)
	}
}
