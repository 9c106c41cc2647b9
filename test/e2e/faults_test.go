package e2e

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// faults are the faults of the seeded run. Each strike injects its fault, checks what must hold
// during and after it, and mends it. A busy machine can cost any leader its Lease at any time,
// so a strike must not rely on a leader staying.
var faults = []struct {
	name   string
	strike func(*faultRun)
}{
	{"a leader is paused", deposeLeader(func(r *rival) func() {
		r.Signal(syscall.SIGSTOP)
		return func() { r.Signal(syscall.SIGCONT) }
	})},
	{"a leader's traffic is delayed", deposeLeader(func(r *rival) func() { r.network.Stall(); return r.network.Restore })},
	{"a leader is cut off", deposeLeader(func(r *rival) func() { r.network.Cut(); return r.network.Restore })},
	{"a leader is killed", deposeLeader(func(r *rival) func() {
		r.Kill()
		return func() { r.Start(r.args...) }
	})},
	{"a leader is stopped", deposeLeader(func(r *rival) func() {
		r.Stop()
		return func() { r.Start(r.args...) }
	})},
	{"a term ends during a slow write", endTermDuringWrite(func(*rival) func() { return func() {} })},
	{"a term ends after a write's connection was reset", endTermDuringWrite(func(r *rival) func() {
		r.network.Reset()
		return r.network.Restore
	})},
	{"a policy webhook is down, and a component's binding is deleted", (*faultRun).webhookIsDown},
	{"a webhook for Leases hangs", (*faultRun).leaseWebhookHangs},
	{"a reload has a mistake", (*faultRun).reloadIsRefused},
	{"a reload names the wrong cluster", (*faultRun).reloadNamesWrongCluster},
	{"a reload stops a component", (*faultRun).reloadIsUndone},
	{"nobody reads a log", (*faultRun).logStalls},
	{"a component panics while it stops", (*faultRun).panicDuringStop},
	{"the API server is restarted", (*faultRun).apiServerRestarts},
	{"starts fail", (*faultRun).startsFail},
	{"etcd's directory is moved away", (*faultRun).etcdIsMoved},
	{"file descriptors run short", (*faultRun).descriptorsRunShort},
}

// disruption harms a rival, and returns a function that mends it.
type disruption func(*rival) (mend func())

// deposeLeader disrupts the leader of some component. Another rival must take over and do the
// work, and the mended one must be ready to lead again.
func deposeLeader(disrupt disruption) func(*faultRun) {
	return func(r *faultRun) {
		component := contested[r.random.IntN(len(contested))]
		victim := awaitLeader(r.t, r.rivals, component)
		mend := disrupt(victim)
		awaitLeader(r.t, slices.DeleteFunc(slices.Clone(r.rivals), func(other *rival) bool { return other == victim }), component)
		r.load.AwaitProgress()
		mend()
		victim.Await(component, "to stand by, or to lead in a new term", func(status supervisor.Status) bool {
			return status.State == supervisor.Standby ||
				status.State == supervisor.Running && status.Lease != nil && status.Lease.Holder == ptr.Deref(r.lease(status.Lease.Name).HolderIdentity, "")
		})
	}
}

// endTermDuringWrite disrupts the writer while a webhook holds up one of its writes, and then
// makes the writer fail. No term may begin until the Lease expires, and the write must never land.
func endTermDuringWrite(disrupt disruption) func(*faultRun) {
	return func(r *faultRun) {
		const writerLease = "master-writer"
		victim, name, call := r.beginSlowWrite()
		old := r.lease(writerLease)
		defer disrupt(victim)()

		// The write belongs to an earlier term if the writer has just lost its Lease by chance.
		if old.AcquireTime.Time.Before(call.Began) {
			victim.Inject("work", "error")
			var next coordinationv1.LeaseSpec
			harness.Eventually(r.t, "the writer's next term", func() error {
				next = r.lease(writerLease)
				return harness.Unless(!next.AcquireTime.Equal(old.AcquireTime), "it has not begun")
			})
			withdraw(victim, "work")
			if waited := next.AcquireTime.Sub(old.RenewTime.Time); waited < r.leaseDuration {
				r.t.Errorf("the next term began %s after a renewal of the last, whose write was still in flight", waited)
			}
		}

		<-call.Ended // at the webhook's timeout, if not before
		awaitLeader(r.t, r.rivals, "writer")
		if _, err := r.client.CoreV1().ConfigMaps(metav1.NamespaceDefault).Get(r.t.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			r.t.Errorf("the write of %s landed after its term (%v)", name, err)
		}
	}
}

// beginSlowWrite has whichever rival runs the writer create a ConfigMap, and returns once the
// webhook is holding that up.
func (r *faultRun) beginSlowWrite() (writer *rival, name string, call harness.WebhookCall) {
	nameOf := func(i int) string { return fmt.Sprintf("slow-%d-%d", r.number, i) }
	for i, rival := range r.rivals {
		rival.Inject("slow-write", nameOf(i))
		defer withdraw(rival, "slow-write")
	}
	harness.Eventually(r.t, "a slow write", func() error {
		for i, rival := range r.rivals {
			if found, ok := r.webhook.Call(nameOf(i)); ok {
				writer, name, call = rival, nameOf(i), found
			}
		}
		return harness.Unless(writer != nil, "the webhook has seen none")
	})
	return writer, name, call
}

// withdraw takes back an injected fault, unless it has struck already.
func withdraw(r *rival, place string) { _ = os.Remove(r.Path("faults/" + place)) }

func (r *faultRun) lease(name string) coordinationv1.LeaseSpec {
	lease, err := r.client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(r.t.Context(), name, metav1.GetOptions{})
	harness.Must(r.t, err)
	return lease.Spec
}
