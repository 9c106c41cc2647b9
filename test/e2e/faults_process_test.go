package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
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

// startsFail breaks one start of the API server, and then one of the controllers.
func (r *faultRun) startsFail() {
	defer r.load.AwaitProgress()
	defer r.load.Pause()()
	authority, err := os.ReadFile(r.api.Path(kubeletCAFile))
	harness.Must(r.t, err)
	r.api.Write(kubeletCAFile, "not a certificate")
	failStart(r.t, r.api, "apiserver", "kubelet")
	r.api.Write(kubeletCAFile, string(authority))
	r.api.CLI("restart", "apiserver")

	leader := awaitLeader(r.t, r.rivals, "controllers")
	for _, each := range r.rivals {
		each.Inject("build", "error")
		defer withdraw(each, "build")
	}
	// Whichever rival wins the Lease next builds the controllers.
	leader.Try("restart", "controllers", "--timeout", "0")
	harness.Eventually(r.t, "the controllers to fail while they are built", func() error {
		return harness.Unless(slices.ContainsFunc(r.rivals, func(each *rival) bool {
			_, err := os.Stat(each.Path("faults/build"))
			return err != nil && strings.Contains(each.Log(), "injected at build")
		}), "none has")
	})
}

func (r *faultRun) etcdIsMoved() {
	defer r.load.AwaitProgress()
	defer r.load.Pause()()
	data := datadir.Dir(r.api.Dir).Etcd()
	harness.Must(r.t, os.Rename(data, r.api.Path("moved")))
	if err := r.ledger.Write(r.t.Context(), r.client, 10); err == nil || !strings.Contains(err.Error(), "writes are refused") {
		r.t.Errorf("the first write after the loss: %v", err)
	}
	harness.Must(r.t, os.Rename(r.api.Path("moved"), data))
	harness.Eventually(r.t, "a write to be accepted", func() error { return r.ledger.Write(r.t.Context(), r.client, 10) })
	r.api.AwaitState("etcd", supervisor.Running)
}

func (r *faultRun) descriptorsRunShort() {
	defer r.load.AwaitProgress()
	defer setFileLimit(r.t, r.api, 16*lowFileLimit)
	defer openIdleConnections(r.t, r.api)()
	setFileLimit(r.t, r.api, lowFileLimit)
	r.api.AwaitProblem("file descriptors: connections are refused")
	harness.Must(r.t, r.ledger.Write(r.t.Context(), r.client, 10))
}
