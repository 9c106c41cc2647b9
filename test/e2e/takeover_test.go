package e2e

import (
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestTakingOverFromStockAndLosingTheMigrationLease(t *testing.T) {
	t.Parallel()
	api := harness.Run(t, "api")
	setHolder := func(lease, holder string) {
		api.CLI("kubectl", "apply", "--server-side", "--force-conflicts", "-f", api.Write("lease.yaml", `apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: `+lease+`, namespace: kube-system}
spec: {holderIdentity: "`+holder+`", leaseDurationSeconds: 3600}`))
	}
	launch := func(m *harness.Master, settings string) {
		m.Start("--kubeconfig", api.AdminKubeconfig(), "--config", m.Write("master.yaml", settings))
	}

	t.Log("a group runs beside a stock controller manager")
	setHolder("kube-controller-manager", "stock")
	group, main := harness.New(t), harness.New(t)
	launch(group, `components: [controllers-batch]
controllers: {groups: [{name: batch, controllers: [job], disabledInStock: true, leaderElection: {leaseDuration: 2h, renewDeadline: 1h}}]}`)
	launch(main, `components: [controllers]
supervisor: {initialBackoff: 1h, maxBackoff: 1h}
controllers: {args: {controllers: "job,cronjob", enable-leader-migration: true, leader-migration-config: `+migrationFile(main, "cronjob-controller")+"}}")
	group.AwaitState("controllers-batch", supervisor.Running)

	t.Log("a master without the group takes over, while the group cannot hear of it")
	group.Signal(syscall.SIGSTOP)
	setHolder("kube-controller-manager", "")
	if status := main.AwaitState("controllers", supervisor.Running); !strings.Contains(status.Detail, "master-controllers-batch:job-controller") {
		t.Fatalf("the master does not wait for the group: %+v", status)
	}
	group.Signal(syscall.SIGCONT)
	main.AwaitReady()
	group.Await("controllers-batch", "to wait", func(status supervisor.Status) bool { return strings.Contains(status.Detail, "has not assigned") })

	t.Log("the master loses the migration Lease")
	awaitHolder := func(lease string, held bool) {
		harness.Eventually(t, "the holder of "+lease+" to change", func() error {
			found := api.Try("kubectl", "get", "lease", "-n", "kube-system", lease, "-o", "jsonpath={.spec.holderIdentity}")
			return harness.Unless(found.Code == 0 && (found.Stdout != "") == held, "it is %+v", found)
		})
	}
	awaitHolder("migration", true)
	setHolder("migration", "cloud")
	main.Await("controllers", "to fail", func(status supervisor.Status) bool { return status.LastReason == supervisor.ReasonLeaseLost })
	awaitHolder("kube-controller-manager", false)
}
