package readiness

import (
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestNodesMustBeReadyAndHeard(t *testing.T) {
	var nodes []corev1.Node
	var heartbeats []coordinationv1.Lease
	add := func(name string, ready corev1.ConditionStatus, silence time.Duration) {
		meta := metav1.ObjectMeta{Name: name}
		nodes = append(nodes, corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}})
		heartbeats = append(heartbeats, coordinationv1.Lease{ObjectMeta: meta, Spec: coordinationv1.LeaseSpec{
			HolderIdentity: &name, LeaseDurationSeconds: ptr.To[int32](40), RenewTime: ptr.To(metav1.NewMicroTime(time.Now().Add(-silence))),
		}})
	}
	add("well", corev1.ConditionTrue, 0)
	add("unwell", corev1.ConditionFalse, 0)
	add("switched-off", corev1.ConditionTrue, time.Hour)
	if err := countNodes(nodes, heartbeats, 1); err != nil {
		t.Error(err)
	}
	if err := countNodes(nodes, heartbeats, 2); err == nil || !strings.Contains(err.Error(), "1 of 2 are Ready; 1 more have no recent heartbeat") {
		t.Errorf("got %v", err)
	}
}
