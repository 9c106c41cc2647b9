package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

func TestStatusAndWaitKnowWhoLeads(t *testing.T) {
	t.Parallel()
	const settings = "leaderElection: {leaseDuration: 1h, renewDeadline: 10m}\ncontrollers: {leaderElection: {resourceName: renamed}}\n"
	api := harness.New(t)
	file := api.Write("master.yaml", settings)
	api.StartReady("api", "--config", file)
	awaitStatus := func(m *harness.Master, text string) {
		t.Helper()
		harness.Eventually(t, "the status to say "+text, func() error {
			status := m.CLI("status")
			return harness.Unless(strings.Contains(status, text), "it says %s", status)
		})
	}
	refuses := func(m *harness.Master, why string, args ...string) {
		t.Helper()
		if result := m.Try(append([]string{"wait", "--timeout", "0"}, args...)...); result.Code != 1 || !strings.Contains(result.Stderr, why) {
			t.Fatalf("wait %v: %+v, want %q", args, result, why)
		}
	}

	awaitStatus(api, "Warning: scheduler: nobody leads it: no process holds the Lease kube-system/kube-scheduler")
	awaitStatus(api, "Warning: controllers: nobody leads it: no process holds the Lease kube-system/renamed")
	api.CLI("wait")
	refuses(api, "scheduler (", "--require-leaders")

	holder := harness.Run(t, "controllers", "scheduler", "--config", file, "--kubeconfig", api.AdminKubeconfig())
	standby := harness.Run(t, "scheduler", "--config", file, "--kubeconfig", api.Kubeconfig("system:kube-scheduler"))
	identity := standby.AwaitState("scheduler", supervisor.Standby).Lease.Holder
	api.CLI("wait", "--require-leaders")
	standby.CLI("wait")
	if status := api.CLI("status"); !strings.Contains(status, identity) || strings.Contains(status, "Warning") {
		t.Errorf("with live leaders, the status is:\n%s", status)
	}
	var report control.Report
	harness.Must(t, json.Unmarshal([]byte(api.CLI("status", "-o", "json")), &report))
	if len(report.Components) != 2 || len(report.Leaders) != 2 || report.Leaders[0].State != "Elsewhere" {
		t.Errorf("the JSON is %+v", report)
	}
	stranger := harness.New(t)
	stranger.Start("scheduler", "--config", file, "--kubeconfig", api.Kubeconfig("stranger"))
	stranger.Status("scheduler")
	awaitStatus(stranger, "controllers: this process may not read the Lease kube-system/renamed")
	stranger.Kill()
	// Only the component's own credentials may read its Lease.
	stranger.Start("scheduler", "--config", file, "--kubeconfig", api.Path("stranger.kubeconfig"), "--scheduler-arg", "kubeconfig="+api.Path("system:kube-scheduler.kubeconfig"))
	stranger.CLI("wait")
	stranger.Kill()

	// The Leases are fresh, and last for another hour.
	holder.Kill()
	refuses(standby, "scheduler (Standby", "--components-only")
	refuses(api, "controllers (", "--require-leaders")
	awaitStatus(standby, "Warning: scheduler: nobody leads it: "+identity+" has stopped renewing")
	awaitStatus(api, "has stopped renewing the Lease kube-system/renamed")

	api.Write("master.yaml", settings+"scheduler: {configFile: scheduler.yaml}\n")
	api.Write("scheduler.yaml", schedulerHeader+"leaderElection: {leaderElect: false}\n")
	api.Signal(syscall.SIGHUP)
	awaitStatus(api, "scheduler: leader election is off")
	refuses(api, "scheduler (Unknown", "--require-leaders")
}
