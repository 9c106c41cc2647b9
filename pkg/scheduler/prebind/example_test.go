package prebind_test

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/pkg/scheduler/prebind"
)

// nodeAnnotator tells each pod which node it is bound to.
type nodeAnnotator struct{}

func (nodeAnnotator) Name() string { return "NodeAnnotator" }

func (nodeAnnotator) EditPod(_ context.Context, _ fwk.CycleState, draft *corev1.Pod, nodeName string) *fwk.Status {
	metav1.SetMetaDataAnnotation(&draft.ObjectMeta, "example.com/node", nodeName)
	return nil
}

// An editor changes a copy of the pod and makes no request, so it can be tested
// without a cluster.
func Example() {
	var editor prebind.Editor = nodeAnnotator{}
	draft := &corev1.Pod{}
	status := editor.EditPod(context.Background(), nil, draft, "worker-1")
	fmt.Println(status.IsSuccess(), draft.Annotations)
	// Output: true map[example.com/node:worker-1]
}
