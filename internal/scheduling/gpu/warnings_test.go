package gpu

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

func TestWarnings(t *testing.T) {
	const allocated = " @" + hami.Allocated + "=a,NVIDIA,1,0:"
	ofPod := func(node string, phase corev1.PodPhase, text string) []warning {
		pod := podOf("pod", text)
		pod.Spec.NodeName, pod.Labels, pod.Status.Phase = node, hami.Labels(node), phase
		return podWarnings(pod)
	}
	pending := func(text string) []warning { return ofPod("node", corev1.PodPending, text) }
	for i, c := range []struct {
		got  []warning
		want string
	}{
		{pending("gpu=1 @nvidia.com/numa-bind=true @example.com/a=b" + allocated), ""},
		{pending("gpu=1 @nvidia.com/new=1 @hami.io/numa-alignment=strict" + allocated), "ignores them: hami.io/numa-alignment, nvidia.com/new"},
		{pending("gpu=1 @hami.io/gpu-scheduler-policy=binpack,topology-aware" + allocated), "topology-aware"},
		{pending("gpu=1 priority=1" + allocated), hami.PriorityVariable},
		{pending("gpu=1"), reasonUnallocated},
		{pending("@hami.io/overwrite-env=true"), "hami.io/overwrite-env"},
		{pending("@nvidia.com/driver=1"), ""},
		{ofPod(strings.Repeat("n", 64), corev1.PodPending, "gpu=1"+allocated), "lacks the label"},
		{ofPod("node", corev1.PodRunning, "gpu=1 @hami.io/new=1"), ""},
		{nodeWarnings(nodeOf("node", hami.NodeCards, twoCards, hami.NodeCordon, "a", "hami.io/node-handshake-nvidia", "Reported")), ""},
		{nodeWarnings(nodeOf("node", hami.NodeCards, twoCards, hami.NodeCordon, "a,z")), "has not registered: z"},
		{nodeWarnings(nodeOf("node", "hami.io/node-nvidia-score", "[]")), "hami.io/node-nvidia-score"},
	} {
		if len(c.got) != min(len(c.want), 1) || !strings.Contains(fmt.Sprint(c.got), c.want) {
			t.Errorf("case %d: got %v, want %q", i, c.got, c.want)
		}
	}
}
