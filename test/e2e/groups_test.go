package e2e

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const (
	jobController = "system:serviceaccount:kube-system:job-controller"
	batchGroup    = "controllers: {groups: [{name: batch, controllers: [job], leaderElection: {leaseDuration: 2h, renewDeadline: 1h}}]}\n"
)

// requireJobsUnder checks under which Leases the job controller is writing now.
func requireJobsUnder(t *testing.T, api *harness.Master, load *harness.Load, leases ...string) {
	t.Helper()
	load.AwaitProgress()
	for _, write := range slices.Backward(api.AuditedWrites()) {
		if write.User == jobController && write.Accepted() {
			var stamped []string
			for _, stamp := range write.Stamps {
				stamped = append(stamped, stamp.Lease)
			}
			if slices.Sort(stamped); !slices.Equal(stamped, leases) {
				t.Errorf("the job controller writes under %v, want %v", stamped, leases)
			}
			return
		}
	}
	t.Error("the job controller has not written")
}

func TestControllersMoveBetweenLeasesWithoutOverlap(t *testing.T) {
	t.Parallel()
	api := harness.New(t)
	api.StartReady(append(api.AuditArgs(), "api", "scheduler", "simulated-nodes", "--simulated-nodes", "2")...)
	launch := func(settings string) *harness.Master {
		m := harness.New(t)
		m.Start("--kubeconfig", api.AdminKubeconfig(), "--config", m.Write("master.yaml", settings))
		return m
	}
	reconfigure := func(m *harness.Master, settings string) {
		m.Write("master.yaml", settings)
		reload(t, m, "Reloaded")
	}
	const mainOnly, groupOnly = "components: [controllers]\n", "components: [controllers-batch]\n" + batchGroup
	old := launch(mainOnly)
	old.AwaitState("controllers", supervisor.Running)
	load := harness.StartLoad(t, api.Client())

	t.Log("a master that has the group stands by for one that does not")
	updated, group := launch(mainOnly+batchGroup), launch(groupOnly)
	unassigned := func(status supervisor.Status) bool { return strings.Contains(status.Detail, "has not assigned") }
	group.Await("controllers-batch", "to wait", unassigned)
	updated.AwaitState("controllers", supervisor.Standby)
	requireJobsUnder(t, api, load, "kube-controller-manager")

	t.Log("it takes over")
	reconfigure(old, "components: [scheduler]")
	running := group.AwaitState("controllers-batch", supervisor.Running)
	requireJobsUnder(t, api, load, "master-controllers-batch")
	updated.CLI("restart", "controllers")
	if now := group.Status("controllers-batch"); now.Restarts != running.Restarts {
		t.Errorf("the group was restarted with the main controllers: %+v", now)
	}

	t.Log("the old one takes over again, while the group cannot hear of it")
	reconfigure(old, mainOnly)
	old.AwaitState("controllers", supervisor.Standby)
	group.Signal(syscall.SIGSTOP)
	updated.Stop()
	old.Await("controllers", "to run without the group's controllers", func(status supervisor.Status) bool {
		return status.State == supervisor.Running && strings.Contains(status.Detail, "master-controllers-batch:job-controller")
	})
	harness.Deploy(t, api.Client(), "unhindered", 1)
	group.Signal(syscall.SIGCONT)
	group.Await("controllers-batch", "to wait", unassigned)
	requireJobsUnder(t, api, load, "kube-controller-manager")

	t.Log("a migration Lease is held by another controller manager, and then released")
	lease := func(holder string) {
		api.CLI("kubectl", "apply", "-f", api.Write("lease.yaml", `apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: migration, namespace: kube-system}
spec: {holderIdentity: "`+holder+`", leaseDurationSeconds: 3600}`))
	}
	lease("cloud")
	reconfigure(old, mainOnly+"controllers: {args: {enable-leader-migration: true, leader-migration-config: "+migrationFile(old, "job-controller")+"}}")
	old.AwaitReady()
	harness.Deploy(t, api.Client(), "meanwhile", 1)
	lease("")
	requireJobsUnder(t, api, load, "kube-controller-manager", "migration")
	harness.Must(t, load.Finish())
	api.RequireNoDuels()
}

func migrationFile(m *harness.Master, controller string) string {
	return m.Write(controller+".yaml", `apiVersion: controllermanager.config.k8s.io/v1
kind: LeaderMigrationConfiguration
leaderName: migration
controllerLeaders: [{name: `+controller+`, component: kube-controller-manager}]`)
}

func TestGroupsAreValidated(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	migrating := func(controller string) string {
		return "args: {enable-leader-migration: true, leader-migration-config: " + migrationFile(m, controller) + "}"
	}
	for settings, want := range map[string]string{
		"groups: [{name: Batch, controllers: [job]}]":                                                      "lower-case",
		"groups: [{name: a, controllers: [jobs-controller]}]":                                              `did you mean "job-controller"`,
		"groups: [{name: a, controllers: [job]}, {name: b, controllers: [job-controller]}]":                "one group only",
		"groups: [{name: a, controllers: [garbagecollector]}, {name: b, controllers: [" + migrator + "]}]": "must stay with it",
		"groups: [{name: a, controllers: [job]}], args: {controllers: '*,-job'}":                           "job-controller is disabled",
		"groups: [{name: a, controllers: [job], leaderElection: {leaderElect: false}}]":                    "needs leader election",
		"groups: [{name: a, controllers: [job], leaderElection: {resourceName: kube-controller-manager}}]": "give one another name",
		"groups: [{name: a, controllers: [job]}], " + migrating("job-controller"):                          "in a group too",
		migrating("job"): "is an alias",
	} {
		result := m.Try("config", "validate", "--config", m.Write("master.yaml", "controllers: {"+settings+"}"))
		if result.Code != 2 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: want %q, got %+v", settings, want, result)
		}
	}
	view := m.CLI("config", "view", "--config", m.Write("master.yaml", "controllers: {groups: [{name: gc, controllers: [garbagecollector]}]}"))
	harness.Contains(t, view, "controllers-gc:", "master-controllers-gc:garbage-collector-controller,"+migrator)
}

const migrator = "storage-version-migrator-controller"
