package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

func TestComponentStatuses(t *testing.T) {
	t.Parallel()
	m := harness.Run(t, "--without", "scheduler")
	await := func(scheduler string) {
		t.Helper()
		harness.Eventually(t, "the scheduler's health to be "+scheduler, func() error {
			list, err := m.Client().CoreV1().ComponentStatuses().List(t.Context(), metav1.ListOptions{})
			if err != nil {
				return err
			}
			health := map[string]string{}
			for _, item := range list.Items {
				health[item.Name] = string(item.Conditions[0].Status)
			}
			return harness.Unless(fmt.Sprint(health) == "map[controller-manager:True etcd-0:True scheduler:"+scheduler+"]", "got %+v", list.Items)
		})
	}
	await("False")
	table := m.Try("kubectl", "get", "cs", "scheduler")
	harness.Contains(t, table.Stdout+table.Stderr, "Unhealthy", "nobody leads it", "v1 ComponentStatus is deprecated")
	harness.Contains(t, m.Try("kubectl", "get", "cs", "other").Stderr, "NotFound")
	harness.Contains(t, m.Try("kubectl", "get", "cs", "--as", "nobody").Stderr, "Forbidden")

	unit, dir := m.Split("scheduler")
	unit.StartReady("--config", filepath.Join(dir, "master.yaml"))
	await("True")
	if table := m.CLI("kubectl", "get", "cs"); strings.Count(table, " Healthy ") != 3 {
		t.Errorf("got\n%s", table)
	}
	unit.Stop()
	await("False")
}
