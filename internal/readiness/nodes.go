package readiness

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func (c *cluster) checkNodes(ctx context.Context, want int) error {
	nodes, err := c.typed.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	heartbeats, err := c.typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	return countNodes(nodes.Items, heartbeats.Items, want)
}

// countNodes fails unless want nodes are Ready and have a recent heartbeat. After a
// power cut, every node stays Ready until the node controller's grace period ends.
func countNodes(nodes []corev1.Node, heartbeats []coordinationv1.Lease, want int) error {
	silent := map[string]bool{}
	for _, heartbeat := range heartbeats {
		silent[heartbeat.Name] = !isHeld(&heartbeat)
	}
	var ready, doubtful int
	for _, node := range nodes {
		for _, condition := range node.Status.Conditions {
			switch {
			case condition.Type != corev1.NodeReady || condition.Status != corev1.ConditionTrue:
			case silent[node.Name]:
				doubtful++
			default:
				ready++
			}
		}
	}
	switch {
	case ready >= want:
		return nil
	case doubtful > 0:
		return fmt.Errorf("%d of %d are Ready; %d more have no recent heartbeat, or a clock that is behind", ready, want, doubtful)
	default:
		return fmt.Errorf("%d of %d are Ready", ready, want)
	}
}

func isHeld(lease *coordinationv1.Lease) bool {
	duration := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
	return ptr.Deref(lease.Spec.HolderIdentity, "") != "" && lease.Spec.RenewTime != nil && time.Since(lease.Spec.RenewTime.Time) < duration
}
