package simnodes

import (
	"context"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/component-helpers/apimachinery/lease"
	"k8s.io/utils/clock"

	"github.com/master/master/internal/upstream/version"
)

const (
	namePrefix = "simulated-"
	// These are the kubelet's default timings.
	heartbeatInterval    = 10 * time.Second
	leaseDurationSeconds = 40
)

// healthy is what a kubelet reports when all is well.
var healthy = []corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue},
}

func nodeName(index int) string { return namePrefix + strconv.Itoa(index) }

func isSimulated(node *corev1.Node) bool { return node.Labels[Label] == "true" }

func (s *simulator) wants(name string) bool {
	index, err := strconv.Atoi(strings.TrimPrefix(name, namePrefix))
	return err == nil && index >= 0 && index < s.Count && name == nodeName(index)
}

func (s *simulator) syncNode(ctx context.Context, key cache.ObjectName) error {
	nodes := s.client.CoreV1().Nodes()
	node, err := s.nodes.Get(key.Name)
	switch {
	case apierrors.IsNotFound(err) && s.wants(key.Name):
		node = newNode(key.Name)
		fitCards(node, s.GPUs)
		_, err = nodes.Create(ctx, node, metav1.CreateOptions{})
		return err
	case err != nil || !isSimulated(node):
		return nil
	case !s.wants(node.Name):
		return ignoreNotFound(nodes.Delete(ctx, node.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(node.UID))}))
	}
	node = node.DeepCopy()
	// The node controller marks a node Unknown after a long stop.
	if refitted := fitCards(node, s.GPUs); reportConditions(node) || refitted {
		_, err = nodes.UpdateStatus(ctx, node, metav1.UpdateOptions{})
	}
	return ignoreNotFound(err)
}

// newNode returns a node without addresses, so that nothing tries to reach its kubelet.
func newNode(name string) *corev1.Node {
	capacity := corev1.ResourceList{
		corev1.ResourceCPU:              resource.MustParse("32"),
		corev1.ResourceMemory:           resource.MustParse("128Gi"),
		corev1.ResourceEphemeralStorage: resource.MustParse("1Ti"),
		corev1.ResourcePods:             resource.MustParse("110"),
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			Label:                               "true",
			"node-role.kubernetes.io/simulated": "",
			corev1.LabelHostname:                name,
			corev1.LabelOSStable:                "linux",
			corev1.LabelArchStable:              runtime.GOARCH,
		}},
		Status: corev1.NodeStatus{Capacity: capacity, Allocatable: capacity, NodeInfo: corev1.NodeSystemInfo{
			KubeletVersion: version.Kubernetes(), OperatingSystem: "linux", Architecture: runtime.GOARCH,
			OSImage: "simulated", ContainerRuntimeVersion: "simulated://none",
		}},
	}
	reportConditions(node)
	return node
}

func reportConditions(node *corev1.Node) (changed bool) {
	for _, want := range healthy {
		want.Reason, want.Message = "Simulated", "This node is simulated and runs no containers"
		if want.Type == corev1.NodeReady && isDown(node) {
			want.Status, want.Message = corev1.ConditionFalse, "This node has the annotation "+outageAnnotation
		}
		want.LastHeartbeatTime, want.LastTransitionTime = metav1.Now(), metav1.Now()
		i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == want.Type })
		if i < 0 {
			node.Status.Conditions, changed = append(node.Status.Conditions, want), true
		} else if node.Status.Conditions[i].Status != want.Status {
			node.Status.Conditions[i], changed = want, true
		}
	}
	return changed
}

// heartbeat renews a node's Lease as a kubelet does.
func (s *simulator) heartbeat(ctx context.Context, name string) error {
	own := func(heartbeat *coordinationv1.Lease) error {
		if node, err := s.nodes.Get(name); err == nil {
			heartbeat.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: name, UID: node.UID}}
		}
		return nil
	}
	lease.NewController(clock.RealClock{}, s.client, name, leaseDurationSeconds, nil, heartbeatInterval, name, corev1.NamespaceNodeLease, own).Run(ctx)
	return nil
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
