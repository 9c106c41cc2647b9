package e2e

import (
	"errors"
	"os"
	"strings"
	"testing"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestAnAddedControllerRunsUnderTheMainLeaseOrAGroups(t *testing.T) {
	t.Parallel()
	m := harness.NewFaulty(t)
	const base = quickRetries + "components: [api, controllers]\n"
	m.StartReady(append(m.AuditArgs(), "--config", m.Write("master.yaml", base))...)
	requireLabelledUnder := func(name, lease string) {
		t.Helper()
		m.CLI("kubectl", "create", "configmap", name)
		var patch harness.Write
		harness.Eventually(t, name+" to be labelled", func() error {
			for _, patch = range m.AuditedWrites() {
				if patch.Name == name && patch.Verb == "patch" && patch.Accepted() {
					return nil
				}
			}
			return errors.New("it is not")
		})
		if len(patch.Stamps) != 1 || patch.Stamps[0].Lease != lease || patch.User != user.KubeControllerManager {
			t.Errorf("want a write under the Lease %s, got %+v", lease, patch)
		}
	}
	requireLabelledUnder("label-me-first", "kube-controller-manager")

	m.Write("master.yaml", base+"with: [controllers-own]\ncontrollers: {groups: [{name: own, controllers: [labeller]}]}")
	reload(t, m, "Reloaded")
	m.AwaitState("controllers-own", supervisor.Running)
	m.AwaitReady()
	requireLabelledUnder("label-me-second", "master-controllers-own")

	for _, kind := range []string{"error", "panic"} {
		before, group := restartCounts(t, m), m.Status("controllers-own")
		m.Inject("labeller", kind)
		harness.Contains(t, m.AwaitRestart(group).LastError, "injected at labeller")
		requireOnlyRestarted(t, m, before, "controllers-own")
	}
	m.RequireNoDuels()

	t.Log("the stock program lacks the controller")
	harness.Contains(t, m.Try("split", "controllers-own", "--stock", "--output", m.Path("group")).Stderr, "has none of this component's controllers")
	m.CLI("split", "controllers", "--stock", "--output", m.Path("main"))
	unit, err := os.ReadFile(m.Path("main/kube-controller-manager.service"))
	if err != nil || strings.Contains(string(unit), "labeller") {
		t.Errorf("the stock unit names a controller that it would refuse: %v\n%s", err, unit)
	}
}
