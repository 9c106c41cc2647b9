//go:build bench

package bench

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/master/master/test/harness"
)

// standbyWarmUp is ample for a second copy to fill its caches and stand by.
const standbyWarmUp = 4 * time.Second

// TestHandover measures from the leader's SIGTERM to the successor's first real
// work, a binding or a new pod, as the audit log times it.
func TestHandover(t *testing.T) {
	inTurns(t, []side{masterSide, stockSide}, func(t *testing.T, s side, record func(string, float64)) {
		m := harness.New(t)
		p := s.open(t, m, append(m.AuditArgs(), "api")...)
		p.start()
		awaitAPI(t, m)
		client := m.Client()
		leaders := map[string]*harness.Process{"scheduler": p.startCopy("scheduler"), "controllers": p.startCopy("controllers")}
		simulateNodes(t, m, 10)
		harness.Deploy(t, client, "warm", 1)

		for _, c := range []struct{ component, lease, resource string }{
			{"scheduler", "kube-scheduler", "pods/binding"}, {"controllers", "kube-controller-manager", "pods"},
		} {
			p.startCopy(c.component)
			time.Sleep(standbyWarmUp)
			lease := func() (holder string, acquired time.Time) {
				lease, err := client.CoordinationV1().Leases(metav1.NamespaceSystem).Get(t.Context(), c.lease, metav1.GetOptions{})
				harness.Must(t, err)
				return ptr.Deref(lease.Spec.HolderIdentity, ""), lease.Spec.AcquireTime.Time
			}
			old, _ := lease()
			stopWork := keepWorkComing(t, client, c.component)
			began := time.Now()
			leaders[c.component].Signal(syscall.SIGTERM)
			var acquired time.Time
			await(t, "a successor", func() bool {
				var holder string
				holder, acquired = lease()
				return holder != old && holder != ""
			})
			stopWork()
			harness.Deploy(t, client, "after-"+c.component, 1)
			for _, write := range m.AuditedWrites() {
				if write.Resource == c.resource && write.Verb == "create" && write.Accepted() && write.Received.After(acquired) {
					record(c.component+" handover on SIGTERM, s", write.Received.Sub(began).Seconds())
					break
				}
			}
		}
	})
}

// keepWorkComing makes sure that a successor finds something to do.
func keepWorkComing(t *testing.T, client kubernetes.Interface, prefix string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	number := 0
	running.Go(func() {
		wait.UntilWithContext(ctx, func(context.Context) {
			number++
			like := harness.Deployment(fmt.Sprint(prefix, "-", number), 1)
			set := &appsv1.ReplicaSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.ReplicaSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template}}
			if _, err := client.AppsV1().ReplicaSets(set.Namespace).Create(t.Context(), set, metav1.CreateOptions{}); err != nil {
				t.Error(err)
			}
		}, 100*time.Millisecond)
	})
	return func() {
		cancel()
		running.Wait()
	}
}
