//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/client-go/util/workqueue"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

// TestUIDRanges times new namespaces, one after another, in a cluster that has many.
func TestUIDRanges(t *testing.T) {
	const timed = 200
	inTurns(t, []side{masterSide}, func(t *testing.T, _ side, record func(string, float64)) {
		m := harness.Run(t, "api", "namespace-security")
		namespaces, made := m.Client().CoreV1().Namespaces(), 0
		for _, size := range []int{1000, 10000} {
			// These namespaces already have ranges, as after an upgrade, which is quicker to set up.
			workqueue.ParallelizeUntil(t.Context(), 16, size-made, func(i int) {
				existing := metav1.ObjectMeta{Name: fmt.Sprint("old-", made+i), Annotations: map[string]string{
					"openshift.io/sa.scc.uid-range": fmt.Sprintf("%d/10000", 1_000_100_000+10000*(made+i)),
				}}
				if _, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: existing}, metav1.CreateOptions{}); err != nil {
					t.Error(err)
				}
			})
			m.AwaitState("namespace-security", supervisor.Running)

			began := time.Now()
			for i := range timed {
				created, err := namespaces.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("new-", size, "-", i)}}, metav1.CreateOptions{})
				harness.Must(t, err)
				changes, err := namespaces.Watch(t.Context(), metav1.SingleObject(created.ObjectMeta))
				harness.Must(t, err)
				_, err = watchtools.UntilWithoutRetry(t.Context(), changes, func(event watch.Event) (bool, error) { return event.Type == watch.Modified, nil })
				harness.Must(t, err)
			}
			record(fmt.Sprintf("a UID range among %d namespaces, ms", size), 1000*time.Since(began).Seconds()/timed)
			made = size + timed + 10
		}
	})
}
