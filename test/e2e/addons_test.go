package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func addonConfigMap(name, value string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s}\ndata: {value: %q}\n", name, value)
}

func addonWorkload(kind, name, annotations, podSpec string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: %s
metadata: {name: %s, annotations: {%s}}
spec:
  selector: {matchLabels: {app: %[2]s}}
  template:
    metadata: {labels: {app: %[2]s}}
    spec: {containers: [{name: app, image: app}], %[4]s}
`, kind, name, annotations, podSpec)
}

// addonValue is the value in an addonConfigMap, or "absent".
func addonValue(t *testing.T, m *harness.Master, name string) string {
	t.Helper()
	found, err := m.Client().CoreV1().ConfigMaps("default").Get(t.Context(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "absent"
	}
	harness.Must(t, err)
	return found.Data["value"]
}

func requireAddonValues(t *testing.T, m *harness.Master, when string, namesAndValues ...string) {
	t.Helper()
	for i := 0; i < len(namesAndValues); i += 2 {
		if got := addonValue(t, m, namesAndValues[i]); got != namesAndValues[i+1] {
			t.Fatalf("%s: %s is %s, want %s", when, namesAndValues[i], got, namesAndValues[i+1])
		}
	}
}

// awaitMissing waits until `master wait` fails and names every part, and returns what it said.
func awaitMissing(t *testing.T, m *harness.Master, parts ...string) (said string) {
	t.Helper()
	harness.Eventually(t, "master wait to name what is missing", func() error {
		result := m.Try("wait", "--timeout", "600ms")
		said = result.Stderr
		for _, part := range parts {
			if result.Code != 1 || !strings.Contains(said, part) {
				return fmt.Errorf("want exit 1 and %q, got %+v", part, result)
			}
		}
		return nil
	})
	return said
}

func TestAddons(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	// In the order of their names, each file needs a later one.
	m.Write("manifests/1-widget.yaml", "apiVersion: example.test/v1\nkind: Widget\nmetadata: {namespace: shop, name: one}\n")
	m.Write("manifests/2-web.yml", "\uFEFF"+strings.ReplaceAll(addonWorkload("Deployment", "web", "", ""), "\n", "\r\n"))
	m.Write("manifests/3/namespace.json", `{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}]}`)
	m.Write("manifests/4-crd.yaml", `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {plural: widgets, kind: Widget}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`)
	m.Write("manifests/README.md", "Not: a: manifest")
	m.Write("manifests/.hidden.yaml", "Not: a: manifest")
	waiting := harness.Launch(t, m.Command("wait"))
	m.Start("--simulated-nodes", "1", "--manifests", m.Path("manifests"))
	if code := waiting.Wait(); code != 0 {
		t.Fatalf("master wait: exit %d", code)
	}
	harness.Contains(t, m.CLI("kubectl", "get", "deployments,widgets", "-A"), "1/1", "widget.example.test/one")
	if strings.Contains(m.Log(), ".yaml:") {
		t.Errorf("a sound folder caused complaints:\n%s", m.Log())
	}

	t.Run("changes", func(t *testing.T) { checkAddonChanges(t, m.In(t)) })
	t.Run("bad files", func(t *testing.T) { checkAddonMistakes(t, m.In(t)) })
	t.Run("workloads", func(t *testing.T) { checkAddonWorkloads(t, m.In(t)) })
}

func checkAddonChanges(t *testing.T, m *harness.Master) {
	for _, value := range []string{"first", "again"} {
		m.Write("manifests/setting.yaml", addonConfigMap("setting", value))
		m.CLI("wait")
		requireAddonValues(t, m, "after master wait", "setting", value)
		// Another manager's field is kept, and its change to a field of the manifest is reverted.
		m.CLI("kubectl", "patch", "configmap", "setting", "-p", `{"data": {"value": "edited", "`+value+`": "added"}}`)
	}
	harness.Must(t, os.Remove(m.Path("manifests/setting.yaml")))
	m.CLI("wait")
	harness.Contains(t, m.CLI("kubectl", "get", "configmap", "setting", "-o", "yaml"), "first: added")
}

func checkAddonMistakes(t *testing.T, m *harness.Master) {
	bad := m.Write("manifests/bad.yaml", addonConfigMap("before", "applied")+"---\nkind: a: b\n---\n"+
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: typo}\ndatta: {}\n---\n"+
		"apiVersion: v1\nkind: Secret\nmetadata: {name: pin}\nstringData: {pin: 987654321}\n---\n"+
		"apiVersion: v1\nkind: Gadget\nmetadata: {name: unknown}\n---\n"+
		addonConfigMap("before", "repeated")+"---\n"+addonConfigMap("after", "applied"))
	places := []string{bad + ":6: ", bad + ":8: ConfigMap typo", "datta", bad + ":13: Secret pin", ".stringData.pin", bad + ":18: Gadget", bad + ":22: "}
	said := awaitMissing(t, m, places...)
	requireAddonValues(t, m, "beside bad documents", "before", "applied", "after", "applied")
	harness.Contains(t, m.Log(), places...)
	if strings.Contains(said+m.Log(), "987654321") {
		t.Error("a Secret's value was shown")
	}
	harness.Eventually(t, "master status to name the file", func() error {
		status := m.CLI("status")
		return harness.Unless(strings.Contains(status, places[0]), "%s", status)
	})
	m.CLI("wait", "--components-only", "--timeout", "0")
	if result := m.Try("config", "validate", "--manifests", m.Path("manifests")); result.Code != 2 || !strings.Contains(result.Stderr, places[0]) {
		t.Errorf("config validate: %+v", result)
	}
	harness.Must(t, os.Remove(bad))
	m.CLI("wait")
}

func checkAddonWorkloads(t *testing.T, m *harness.Master) {
	const nowhere = "nodeSelector: {absent: 'true'}"
	m.Write("manifests/agent.yaml", addonWorkload("DaemonSet", "agent", "", nowhere))
	// The old pod stays ready, and the new one has no node.
	m.Write("manifests/2-web.yml", addonWorkload("Deployment", "web", "", nowhere))
	awaitMissing(t, m, "DaemonSet default/agent (0 of 0 pods", "Deployment default/web")

	m.Write("manifests/agent.yaml", addonWorkload("DaemonSet", "agent", "master/optional: 'true'", nowhere))
	m.Write("manifests/2-web.yml", addonWorkload("Deployment", "web", "", ""))
	m.CLI("wait")

	m.CLI("kubectl", "delete", "daemonset", "agent")
	awaitMissing(t, m, "DaemonSet default/agent (it does not exist", "master restart addons")
	m.CLI("restart", "addons")
	m.CLI("wait")

	m.CLI("kubectl", "-n", "kube-system", "delete", "configmap", "master-addons", "--wait=false")
	m.CLI("wait")
}

func TestAddonsPruneOnlyWhatWasTakenOut(t *testing.T) {
	t.Parallel()
	api := harness.Run(t, "api")
	startUnit := func(names ...string) *harness.Master {
		unit := harness.New(t)
		for _, name := range names {
			unit.Write("manifests/"+name+".yaml", addonConfigMap(name, "there"))
		}
		unit.StartReady("addons", "--kubeconfig", api.AdminKubeconfig(), "--manifests", unit.Path("manifests"), "--prune-manifests")
		return unit
	}
	m := startUnit("kept", "dropped", "replaced")
	m.Write("manifests/space.yaml", "apiVersion: v1\nkind: Namespace\nmetadata: {name: space}\n")
	m.CLI("wait")
	folder, aside := m.Path("manifests"), m.Path("aside")
	// Once `master wait` returns, the component has finished with the folder.
	requireAll := func(when string) {
		t.Helper()
		requireAddonValues(t, api, when, "kept", "there", "dropped", "there", "replaced", "there")
	}

	harness.Must(t, os.Rename(folder, aside))
	harness.Contains(t, m.AwaitState("addons", supervisor.Backoff).LastError, folder)
	harness.Must(t, os.Mkdir(folder, 0o700))
	m.CLI("wait")
	requireAll("with a missing and then an empty folder")

	m.Write("manifests/kept.yaml", "data: {")
	awaitMissing(t, m, "kept.yaml:")
	requireAll("with a bad file")

	m.Write("manifests/dropped.yaml", "")
	m.Write("manifests/kept.yaml", addonConfigMap("kept", "there"))
	m.CLI("wait")
	requireAll("with a file of zero bytes")

	api.CLI("kubectl", "delete", "configmap", "replaced")
	api.CLI("kubectl", "create", "configmap", "replaced", "--from-literal=value=another's")
	harness.Must(t, os.Remove(m.Path("manifests/dropped.yaml")))
	m.CLI("wait")
	requireAddonValues(t, api, "after files were taken out", "kept", "there", "dropped", "absent", "replaced", "another's")
	harness.Contains(t, api.CLI("kubectl", "get", "namespace", "space"), "Active")
	harness.Contains(t, m.Log(), "Pruned ConfigMap default/dropped", "Namespace space")

	// A standby, and the process of the API server, wait for what the leader applies.
	other := startUnit("other")
	m.Write("manifests/web.yaml", addonWorkload("Deployment", "web", "", ""))
	awaitMissing(t, other, "Deployment default/web")
	awaitMissing(t, api, "Deployment default/web")
	requireAddonValues(t, api, "with the other unit on standby", "other", "absent")
	m.Stop()
	other.AwaitState("addons", supervisor.Running)
	other.CLI("wait")
	requireAddonValues(t, api, "after a takeover", "kept", "there", "other", "there")

	// The Record of a unit that is gone must be ignored, because nothing would ever update it.
	other.Write("manifests/bad.yaml", "[")
	awaitMissing(t, api, "bad.yaml")
	other.Stop()
	api.CLI("wait", "--timeout", "0")
}
