//go:build bench

package bench

import (
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/master/master/test/harness"
)

// startUntilBound is the time from launch until a new Deployment's pod is bound.
func startUntilBound(t *testing.T, p controlPlane, deployment string) float64 {
	began := time.Now()
	p.start()
	awaitAPI(t, p.files())
	client := p.files().Client()
	node, err := client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: deployment},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}},
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	// The node controller would take up to five seconds to remove admission's taint.
	_, err = client.CoreV1().Nodes().Patch(t.Context(), node.Name, types.MergePatchType, []byte(`{"spec": {"taints": null}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	_, err = client.AppsV1().Deployments(metav1.NamespaceDefault).Create(t.Context(), harness.Deployment(deployment, 1), metav1.CreateOptions{})
	harness.Must(t, err)
	awaitBound(t, client, "app="+deployment, 1)
	return time.Since(began).Seconds()
}

func TestStart(t *testing.T) {
	inTurns(t, []side{masterSide, tunedSide}, func(t *testing.T, s side, record func(string, float64)) {
		p := s.open(t, harness.New(t))
		record("first start until a pod is bound, s", startUntilBound(t, p, "first"))
		p.stop(syscall.SIGTERM)
		record("the same after a clean stop, s", startUntilBound(t, p, "second"))
		p.stop(syscall.SIGKILL)
		record("the same after `kill -9`, s", startUntilBound(t, p, "third"))
	})
}
