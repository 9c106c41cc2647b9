package e2e

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/test/harness"
)

// gpuContainer asks for the given resources of nvidia.com, and for no other.
func gpuContainer(name string, amounts map[string]int64) corev1.Container {
	container := gpuPod(name, name, amounts).Spec.Containers[0]
	if container.Name = name; amounts["gpu"] == 0 {
		delete(container.Resources.Limits, "nvidia.com/gpu")
	}
	return container
}

// admit checks the work of HAMi's webhook, and that each container then gets its own share.
func (b gpuBench) admit() {
	pod := gpuPod("mixed", "mixed", nil)
	pod.Annotations["hami.io/numa-alignment"] = "strict"
	pod.Spec.InitContainers = []corev1.Container{gpuContainer("init", map[string]int64{"gpumem": 100})}
	pod.Spec.Containers = []corev1.Container{
		gpuContainer("omits", map[string]int64{"gpumem": 200, "priority": 1}),
		gpuContainer("plain", nil),
		gpuContainer("asks", map[string]int64{"gpu": 2, "gpumem": 300}),
	}
	harness.CreatePod(b, b.client, pod)
	served := harness.AwaitPods(b, b.client, "mixed", 1)[0]
	given := served.Annotations["master/simulated-gpu-shares"]
	shares := strings.Split(given, ";")
	if given != served.Annotations["hami.io/vgpu-devices-allocated"] || served.Annotations["hami.io/bind-phase"] != "success" ||
		!strings.Contains(shares[0], ",100,") || !strings.Contains(shares[1], ",200,") || shares[2] != "" || strings.Count(shares[3], ",300,") != 2 {
		b.Errorf("the containers were not each given their own share: %v", served.Annotations)
	}
	b.awaitUnlocked(served.Spec.NodeName)
	// The overhead shows that upstream's plugin has seen the added runtime class.
	if spec := served.Spec; spec.Overhead.Cpu().IsZero() || !slices.Equal(spec.Containers[0].Env, []corev1.EnvVar{{Name: "CUDA_TASK_PRIORITY", Value: "1"}}) {
		b.Errorf("the pod has the overhead %v and the environment %v", spec.Overhead, spec.Containers[0].Env)
	}
	awaitPodEvent(b.T, b.client, "mixed", "does not support", "hami.io/numa-alignment")

	for reason, pod := range unservableGPUPods() {
		_, err := b.client.CoreV1().Pods(pod.Namespace).Create(b.Context(), pod, metav1.CreateOptions{})
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), reason) {
			b.Errorf("creating %s gives %v, want a refusal that says %q", pod.Name, err, reason)
		}
	}
	b.clear()
}

// unservableGPUPods are by a part of the reason, which admission and events have in common.
func unservableGPUPods() map[string]*corev1.Pod {
	privileged, placed := gpuPod("privileged", "privileged", nil), gpuPod("placed", "placed", nil)
	privileged.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
	placed.Spec.NodeName = "simulated-1"
	return map[string]*corev1.Pod{"container app is privileged": privileged, "nodeName": placed}
}

// skipAdmission has the scheduler meet the pods that another API server would let through.
func (b gpuBench) skipAdmission() {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "exempt", Labels: map[string]string{"hami.io/webhook": "ignore"}}}
	_, err := b.client.CoreV1().Namespaces().Create(b.Context(), namespace, metav1.CreateOptions{})
	harness.Must(b, err)
	cases, omits := unservableGPUPods(), harness.Pod("omits")
	omits.Spec.Containers[0] = gpuContainer("app", map[string]int64{"gpumem": 100})
	cases["add `nvidia.com/gpu: 1`"], cases["runtimeClassName: nvidia"] = omits, gpuPod("classless", "classless", nil)
	pods := b.client.CoreV1().Pods(namespace.Name)
	for reason, pod := range cases {
		pod.Namespace = namespace.Name
		harness.Eventually(b, "the namespace to take pods", func() error {
			_, err := pods.Create(b.Context(), pod, metav1.CreateOptions{})
			return err
		})
		awaitPodEvent(b.T, b.client, pod.Name, reason)
	}
	harness.Must(b, pods.DeleteCollection(b.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
}

// cordon keeps a pod off one card, until the cordon is lifted.
func (b gpuBench) cordon() {
	const cordon = "hami.io/device-cordon"
	b.annotateNode("simulated-0", cordon, `"GPU-simulated-0-0,GPU-mistyped"`)
	awaitPodEvent(b.T, b.client, "simulated-0", cordon, "has not registered: GPU-mistyped")
	harness.CreatePod(b, b.client, gpuPodOnFirstCard("cordoned"))
	awaitPodEvent(b.T, b.client, "cordoned", "a cordoned card")
	b.annotateNode("simulated-0", cordon, "null")
	b.awaitRunning(1)
	b.clear()
}

// homesickGPUPod prefers simulated-0. It starts a pod on the other node, which binpack then favours.
func (b gpuBench) homesickGPUPod(name string) *corev1.Pod {
	filler, pod := gpuPod("filler", "filler", map[string]int64{"gpumem": 8000}), gpuPod(name, name, map[string]int64{"gpumem": 1000})
	filler.Spec.NodeSelector = map[string]string{corev1.LabelHostname: "simulated-1"}
	harness.CreatePod(b, b.client, filler)
	b.awaitRunning(1)
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight:     1,
		Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{"simulated-0"}}}},
	}}}}
	return pod
}

func (b gpuBench) awaitOn(app, node string) {
	b.Helper()
	harness.Eventually(b, fmt.Sprintf("%s to run on %s", app, node), func() error {
		memory, running := b.cards()
		return harness.Unless(slices.ContainsFunc(running, func(pod corev1.Pod) bool {
			return pod.Labels["app"] == app && pod.Spec.NodeName == node
		}), "the cards hold %v", memory)
	})
}

// prefer sends a pod to the node that it prefers, and any other to the fuller node.
func (b gpuBench) prefer() {
	harness.CreatePod(b, b.client, b.homesickGPUPod("prefers"))
	b.awaitOn("prefers", "simulated-0")
	harness.CreatePod(b, b.client, gpuPod("indifferent", "indifferent", map[string]int64{"gpumem": 1000}))
	b.awaitOn("indifferent", "simulated-1")
	b.clear()
}

// rebalance has the rebalancer return a pod to the node that it prefers, which is the emptier one.
func (b gpuBench) rebalance(m *harness.Master) {
	m.CLI("kubectl", "cordon", "simulated-0")
	deployment := harness.Deployment("returns", 1)
	deployment.Spec.Template.Spec = b.homesickGPUPod("returns").Spec
	_, err := b.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(b.Context(), deployment, metav1.CreateOptions{})
	harness.Must(b, err)
	b.awaitOn("returns", "simulated-1")
	m.CLI("kubectl", "uncordon", "simulated-0")
	b.awaitOn("returns", "simulated-0")
	m.CLI("kubectl", "delete", "deployment", "returns", "--cascade=foreground")
	b.clear()
}
