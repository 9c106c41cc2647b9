package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

// The faults in this file strike a process or the cluster, and not a particular leader.

func (r *faultRun) anyRival() *rival { return r.rivals[r.random.IntN(len(r.rivals))] }

func (r *faultRun) webhookIsDown() {
	defer r.load.AwaitProgress()
	defer r.load.Pause()()
	defer r.api.InstallDeadWebhook(harness.Webhook{Name: "policy.example.com", SparesKubeSystem: true})()
	// The binding is still missing if the last such fault was only a moment ago.
	err := r.client.RbacV1().ClusterRoleBindings().Delete(r.t.Context(), "master:simulated-nodes", metav1.DeleteOptions{})
	if !apierrors.IsNotFound(err) {
		harness.Must(r.t, err)
	}
	before := r.api.Status("simulated-nodes")
	r.api.Try("restart", "simulated-nodes", "--timeout", "0")
	r.api.AwaitRestart(before)
}

// leaseWebhookHangs also costs the rivals their Leases, since they act as an administrator.
func (r *faultRun) leaseWebhookHangs() {
	defer r.load.AwaitProgress()
	defer r.api.InstallHangingWebhook(harness.Webhook{Name: "leases.example.com", LeasesOnly: true})()
	since := time.Now()
	harness.Eventually(r.t, "a component to renew its own Lease", func() error {
		renewed := r.lease("master-simulated-nodes").RenewTime
		return harness.Unless(renewed.After(since), "the last renewal was at %s", renewed)
	})
}

func (r *faultRun) reloadIsRefused() {
	victim := r.anyRival()
	defer victim.Write("master.yaml", victim.settings)
	if err := syscall.Mkfifo(victim.Path("pipe"), 0o600); !errors.Is(err, fs.ErrExist) {
		harness.Must(r.t, err)
	}
	mistakes := []struct{ settings, fault, want string }{
		{settings: "scheduler: {configFile: pipe}", want: "is a pipe"},
		{settings: "controllers: {args: {root-ca-file: /dev/zero}}", want: "is a device"},
		{settings: "controllers: {args: {horizontal-pod-autoscaler-sync-period: 0s}}", want: "horizontal-pod-autoscaler-sync-period"},
		{settings: "tlsSANs: [&a " + strings.Repeat("a", 500_000) + strings.Repeat(", *a", 2000) + "]", want: "aliases"},
		{fault: "panic", want: "injected at verify"},
		{fault: "fatal", want: "injected at verify"},
	}
	mistake := mistakes[r.random.IntN(len(mistakes))]
	if victim.Write("master.yaml", victim.settings+"\n"+mistake.settings); mistake.fault != "" {
		victim.Inject("verify", mistake.fault)
	}
	harness.Contains(r.t, requireReload(r.t, victim.Master, 2), mistake.want)
}

func (r *faultRun) reloadNamesWrongCluster() {
	defer r.api.Write("master.yaml", "")
	r.api.Write("master.yaml", "serviceCIDRs: [10.200.0.0/16]")
	harness.Contains(r.t, requireReload(r.t, r.api, 2), "contradicts the cluster")
}

func (r *faultRun) reloadIsUndone() {
	victim := r.anyRival()
	defer victim.Write("master.yaml", victim.settings)
	victim.Write("master.yaml", fmt.Sprintf("%s\nclientConnection: {qps: %d}", victim.settings, 1000+r.number))
	// Only an attempt with the new settings passes this place.
	victim.Inject(fmt.Sprint("qps-", 1000+r.number), "error")
	harness.Contains(r.t, requireReload(r.t, victim.Master, 1), "writer failed with the new settings")
	r.load.AwaitProgress()
}

func (r *faultRun) logStalls() {
	victim := r.anyRival()
	victim.Stop()
	pipe := victim.StartPiped(victim.args...)
	victim.AwaitReady()
	pipe.Stall()
	before := victim.Status("scheduler")
	victim.Try("restart", "scheduler", "--timeout", "0")
	victim.AwaitRestart(before)
	victim.Stop()
	victim.Start(victim.args...)
	victim.AwaitReady()
}

func (r *faultRun) panicDuringStop() {
	for _, each := range r.rivals {
		each.Inject("stop", "panic")
		defer withdraw(each, "stop")
	}
	// Only a writer that leads passes that place, and the log summarises repeats of one panic.
	harness.Eventually(r.t, "a writer to panic while it stops", func() error {
		leader := awaitLeader(r.t, r.rivals, "writer")
		leader.Try("restart", "writer")
		_, err := os.Stat(leader.Path("faults/stop"))
		return harness.Unless(err != nil && strings.Contains(leader.Log(), "Panicked while stopping"), "it has not")
	})
	awaitLeader(r.t, r.rivals, "writer")
}

func (r *faultRun) apiServerRestarts() {
	defer r.load.AwaitProgress()
	defer r.load.Pause()()
	r.api.CLI("restart", "apiserver")
}
