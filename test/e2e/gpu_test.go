package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const (
	// Two nodes, each with two cards of 16384 MiB.
	gpuCluster = "without: [scheduler]\nwith: [rebalancer]\nrebalancer: {settleTime: 300ms}\nsimulatedNodes: {count: 2, gpus: 2}\n"
	gpuSharing = "sharedGPU: true, gpuRuntimeClass: nvidia"
	// A killed leader's Lease is waited out.
	gpuLease = "leaderElection: {leaseDuration: 6s, renewDeadline: 5s, retryPeriod: 500ms}"
)

// gpuPod asks for one card, and for the given resources of nvidia.com.
func gpuPod(app, name string, amounts map[string]int64) *corev1.Pod {
	pod := harness.Pod(app)
	limits := corev1.ResourceList{"nvidia.com/gpu": resource.MustParse("1")}
	for name, amount := range amounts {
		limits[corev1.ResourceName("nvidia.com/"+name)] = *resource.NewQuantity(amount, resource.DecimalSI)
	}
	pod.Name, pod.Annotations, pod.Spec.Containers[0].Resources.Limits = name, map[string]string{}, limits
	return pod
}

func gpuPodOnFirstCard(name string) *corev1.Pod {
	pod := gpuPod(name, name, nil)
	pod.Annotations["nvidia.com/use-gpuuuid"] = "GPU-simulated-0-0"
	return pod
}

// gpuBench is a cluster with simulated cards, and a scheduler of either kind.
type gpuBench struct {
	*testing.T
	client kubernetes.Interface
}

// newGPUBench creates the runtime class that gpuSharing names.
func newGPUBench(t *testing.T, m *harness.Master) gpuBench {
	b := gpuBench{t, m.Client()}
	_, err := b.client.NodeV1().RuntimeClasses().Create(t.Context(), &nodev1.RuntimeClass{
		ObjectMeta: metav1.ObjectMeta{Name: "nvidia"}, Handler: "nvidia",
		Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1m")}},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
	return b
}

func (b gpuBench) awaitUnlocked(name string) {
	b.Helper()
	harness.Eventually(b, "the device plugin to unlock the node", func() error {
		node, err := b.client.CoreV1().Nodes().Get(b.Context(), name, metav1.GetOptions{})
		return harness.Unless(err == nil && node.Annotations["hami.io/mutex.lock"] == "", "it has %v: %v", node.Annotations, err)
	})
}

func (b gpuBench) annotateNode(node, key, jsonValue string) {
	b.Helper()
	patch := fmt.Sprintf(`{"metadata": {"annotations": {%q: %s}}}`, key, jsonValue)
	_, err := b.client.CoreV1().Nodes().Patch(b.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	harness.Must(b, err)
}

func (b gpuBench) clear() {
	b.Helper()
	harness.Must(b, b.client.CoreV1().Pods(metav1.NamespaceDefault).DeleteCollection(b.Context(), metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}, metav1.ListOptions{}))
}

// cards adds up the memory of the bound pods by card, without using master's own
// parser. It fails the test on a card that is over-committed, and on a pod that
// the device plugin could not serve.
func (b gpuBench) cards() (memory map[string]int, running []corev1.Pod) {
	b.Helper()
	pods, err := b.client.CoreV1().Pods(metav1.NamespaceDefault).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName!="})
	harness.Must(b, err)
	memory = map[string]int{}
	slots, percent := map[string]int{}, map[string]int{}
	for _, pod := range pods.Items {
		allocated := pod.Annotations["hami.io/vgpu-devices-allocated"]
		if len(pod.Spec.Containers[0].Resources.Limits) == 0 || pod.Status.Phase == corev1.PodSucceeded {
			continue
		}
		var card string
		var mebibytes, cores int
		_, err := fmt.Sscanf(strings.ReplaceAll(allocated, ",", " "), "%s NVIDIA %d %d:;", &card, &mebibytes, &cores)
		memory[card], slots[card], percent[card] = memory[card]+mebibytes, slots[card]+1, percent[card]+cores
		overCommitted := memory[card] > 16384 || slots[card] > 10 || percent[card] > 100
		if err != nil || overCommitted || !strings.Contains(card, pod.Spec.NodeName) || pod.Annotations["hami.io/bind-phase"] == "failed" {
			b.Fatalf("%s is on %s with %v; the cards hold %v (%v)", pod.Name, pod.Spec.NodeName, pod.Annotations, memory, err)
		}
		if pod.Status.Phase == corev1.PodRunning {
			running = append(running, pod)
		}
	}
	return memory, running
}

func (b gpuBench) awaitRunning(count int) (running []corev1.Pod) {
	b.Helper()
	harness.Eventually(b, fmt.Sprint(count, " pods to run on GPUs"), func() error {
		var memory map[string]int
		memory, running = b.cards()
		return harness.Unless(len(running) >= count, "%d do, on %v", len(running), memory)
	})
	return running
}

// share has three pods fill one card, and others wait for it.
func (b gpuBench) share() {
	harness.Deploy(b, b.client, "plain", 1)
	for i := range 3 {
		pod := gpuPod("share", fmt.Sprint("share-", i), map[string]int64{"gpumem": 5000, "gpucores": 30})
		pod.Annotations["hami.io/gpu-scheduler-policy"] = "binpack"
		harness.CreatePod(b, b.client, pod)
		b.awaitRunning(i + 1)
	}
	memory, running := b.cards()
	first := running[0]
	card, _, _ := strings.Cut(first.Annotations["hami.io/vgpu-devices-allocated"], ",")
	if memory[card] != 15000 || first.Annotations["hami.io/vgpu-node"] != first.Spec.NodeName || first.Annotations["hami.io/bind-phase"] != "success" ||
		first.Labels["hami.io/vgpu-node"] != first.Spec.NodeName {
		b.Fatalf("the cards hold %v, and the first pod has %v and %v", memory, first.Annotations, first.Labels)
	}

	for _, c := range []struct {
		name    string
		amounts map[string]int64
		event   string
	}{
		{"no-memory", map[string]int64{"gpumem": 5000}, "too little memory"},
		{"no-cores", map[string]int64{"gpumem": 100, "gpucores": 65}, "too few cores"},
		{"too-large", map[string]int64{"gpumem": 20000}, "can never fit"},
		{"too-fast", map[string]int64{"gpucores": 101}, "at most 100"},
	} {
		pod := gpuPod(c.name, c.name, c.amounts)
		pod.Annotations["nvidia.com/use-gpuuuid"] = card
		harness.CreatePod(b, b.client, pod)
		awaitPodEvent(b.T, b.client, c.name, c.event)
	}

	// A finished pod makes room, as a deleted one does.
	pods := b.client.CoreV1().Pods(metav1.NamespaceDefault)
	_, err := pods.Patch(b.Context(), first.Name, types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`), metav1.PatchOptions{}, "status")
	harness.Must(b, err)
	harness.AwaitPods(b, b.client, "no-memory", 1)
	harness.Must(b, pods.Delete(b.Context(), running[1].Name, metav1.DeleteOptions{}))
	harness.AwaitPods(b, b.client, "no-cores", 1)
	b.cards()
	b.clear()
}

// refuse has the API server deny one pod's Binding, and gives its card to another.
func (b gpuBench) refuse(m *harness.Master) {
	m.CLI("kubectl", "apply", "-f", m.Write("deny.yaml", `
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: deny}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding]}]},
  validations: [{expression: "object.metadata.name != 'denied'", message: not today}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: deny}, spec: {policyName: deny, validationActions: [Deny]}}
`))
	pods := b.client.CoreV1().Pods(metav1.NamespaceDefault)
	harness.Eventually(b, "the policy to hold", func() error {
		err := pods.Bind(b.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "denied"}, Target: corev1.ObjectReference{Name: "none"}}, metav1.CreateOptions{})
		return harness.Unless(strings.Contains(fmt.Sprint(err), "not today"), "a Binding gives %v", err)
	})
	harness.CreatePod(b, b.client, gpuPodOnFirstCard("denied"))
	awaitPodEvent(b.T, b.client, "denied", "not today")
	harness.CreatePod(b, b.client, gpuPodOnFirstCard("allowed"))
	harness.AwaitPods(b, b.client, "allowed", 1)
	if denied, err := pods.Get(b.Context(), "denied", metav1.GetOptions{}); err != nil || len(denied.Annotations) != 1 {
		b.Errorf("the pod that was not bound has %v: %v", denied.Annotations, err)
	}
	b.clear()
}

// preempt frees a whole card of pods whose replacements want it back.
func (b gpuBench) preempt(m *harness.Master) {
	victims, share := harness.Deployment("victims", 8), gpuPodOnFirstCard("victims")
	share.Spec.Containers[0].Resources.Limits["nvidia.com/gpumem"] = resource.MustParse("2000")
	victims.Spec.Template.Annotations, victims.Spec.Template.Spec = share.Annotations, share.Spec
	_, err := b.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(b.Context(), victims, metav1.CreateOptions{})
	harness.Must(b, err)
	b.awaitRunning(8)

	m.CLI("kubectl", "create", "priorityclass", "urgent", "--value", "1000")
	urgent := gpuPodOnFirstCard("urgent")
	urgent.Spec.PriorityClassName = "urgent"
	harness.CreatePod(b, b.client, urgent)
	harness.AwaitPods(b, b.client, "urgent", 1)
	b.cards()
	m.CLI("kubectl", "delete", "deployment", "victims", "--cascade=foreground")
	b.clear()
}

// takeOver leaves locks behind as dead schedulers and device plugins do.
func (b gpuBench) takeOver() {
	unbound := harness.Pod("unbound")
	unbound.Spec.SchedulerName = "nobody"
	harness.CreatePod(b, b.client, unbound)
	ago := func(age time.Duration) string { return time.Now().Add(-age).Format(time.RFC3339) }
	for i, lock := range []string{ago(0) + ",default,gone", ago(4*time.Second) + ",default,unbound", ago(0) + ",default,after-0", ago(6 * time.Minute), "junk"} {
		b.annotateNode("simulated-0", "hami.io/mutex.lock", fmt.Sprintf("%q", lock))
		pod := gpuPodOnFirstCard(fmt.Sprint("after-", i))
		pod.Spec.Containers[0].Resources.Limits["nvidia.com/gpumem"] = resource.MustParse("1")
		harness.CreatePod(b, b.client, pod)
		b.awaitRunning(i + 1)
		b.awaitUnlocked("simulated-0")
	}
	b.clear()
}

// sideline breaks one node's annotation.
func (b gpuBench) sideline() {
	const register = "hami.io/node-nvidia-register"
	node, err := b.client.CoreV1().Nodes().Get(b.Context(), "simulated-0", metav1.GetOptions{})
	harness.Must(b, err)
	b.annotateNode(node.Name, register, `"[{"`)
	harness.CreatePod(b, b.client, gpuPod("probe", "probe", map[string]int64{"gpumem": 20000}))
	awaitPodEvent(b.T, b.client, "probe", "node simulated-0 has a malformed "+register)
	for i := range 3 {
		harness.CreatePod(b, b.client, gpuPod("whole", fmt.Sprint("whole-", i), nil))
	}
	if running := b.awaitRunning(2); slices.ContainsFunc(running, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node.Name }) {
		b.Errorf("a pod runs on %s", node.Name)
	}
	b.annotateNode(node.Name, register, fmt.Sprintf("%q", node.Annotations[register]))
	b.awaitRunning(3)
	b.clear()
}

// failOver asks for more than there is, and than a quota allows, and kills the leader while it binds.
func (b gpuBench) failOver(kill func()) {
	const pods, room, allowed = 40, 32, 30
	quotas := b.client.CoreV1().ResourceQuotas(metav1.NamespaceDefault)
	_, err := quotas.Create(b.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "gpus"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{
		"limits.nvidia.com/gpumem": resource.MustParse("60000"), "limits.nvidia.com/gpumem-percentage": resource.MustParse("1"),
	}}}, metav1.CreateOptions{})
	harness.Must(b, err)
	awaitPodEvent(b.T, b.client, "gpus", "gpumem-percentage limits nothing")

	// This holds one node's pods between their reservation and their Binding.
	const lock = "hami.io/mutex.lock"
	b.annotateNode("simulated-1", lock, fmt.Sprintf("%q", time.Now().Format(time.RFC3339)))
	ctx, cancel := context.WithTimeout(b.Context(), harness.Timeout)
	defer cancel()
	bindings, err := b.client.CoreV1().Pods(metav1.NamespaceDefault).Watch(ctx, metav1.ListOptions{LabelSelector: "app=load", FieldSelector: "spec.nodeName!="})
	harness.Must(b, err)
	defer bindings.Stop()
	for i := range pods {
		pod := gpuPod("load", fmt.Sprint("load-", i), map[string]int64{"gpumem": 2000})
		pod.Annotations["hami.io/node-scheduler-policy"] = "spread"
		harness.CreatePod(b, b.client, pod)
	}
	for range 8 {
		if _, open := <-bindings.ResultChan(); !open {
			b.Fatal("one node's lock held up the other's pods")
		}
	}
	kill()
	if memory, _ := b.cards(); memory["GPU-simulated-1-0"]+memory["GPU-simulated-1-1"] > 0 {
		b.Fatalf("pods were bound to a locked node: %v", memory)
	}
	b.annotateNode("simulated-1", lock, "null")

	b.awaitRunning(allowed)
	harness.CreatePod(b, b.client, gpuPod("over", "over", map[string]int64{"gpumem": 1}))
	awaitPodEvent(b.T, b.client, "over", "would exceed the ResourceQuota gpus", "used 60000")
	if memory, running := b.cards(); len(running) != allowed {
		b.Fatalf("%d pods run on a quota for %d: %v", len(running), allowed, memory)
	}
	harness.Must(b, b.client.CoreV1().Pods(metav1.NamespaceDefault).Delete(b.Context(), "over", metav1.DeleteOptions{}))
	harness.Must(b, quotas.Delete(b.Context(), "gpus", metav1.DeleteOptions{}))

	running := b.awaitRunning(room)
	harness.Must(b, b.client.CoreV1().Pods(metav1.NamespaceDefault).Delete(b.Context(), running[0].Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))}))
	b.awaitRunning(room)
}

// gpuUnits starts a leader and a standby from what `master split` writes.
// edit gives each its own configuration.
func gpuUnits(t *testing.T, m *harness.Master, component string, edit func(unit int, config string) string) (leader, standby *harness.Master) {
	m.CLI("split", component, "--output", m.Path(component))
	config := gpuReadFile(t, m.Path(component+"/master.yaml"))
	leader, standby = harness.New(t), harness.New(t)
	for i, unit := range []*harness.Master{leader, standby} {
		unit.StartReady("--config", m.Write(fmt.Sprint(component, "/unit-", i, ".yaml"), edit(i, config)))
	}
	leader.AwaitState(component, supervisor.Running)
	standby.AwaitState(component, supervisor.Standby)
	return leader, standby
}

func TestSharedGPUsThroughThePlugin(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady(append(m.AuditArgs(), "--config", m.Write("master.yaml", gpuCluster+"scheduler: {"+gpuSharing+", "+gpuLease+"}"))...)
	leader, _ := gpuUnits(t, m, "scheduler", func(_ int, config string) string { return config })
	b := newGPUBench(t, m)

	b.share()
	holder, writes := leader.Status("scheduler").Lease.Holder, 0
	for _, write := range m.AuditedWrites() {
		if write.User == "system:kube-scheduler" && strings.HasPrefix(write.Name, "share-") && strings.HasPrefix(write.Resource, "pods") {
			if writes++; write.Resource != "pods/binding" || !strings.Contains(write.UserAgent, holder) {
				t.Errorf("want only Bindings by %s, and found %+v", holder, write)
			}
		}
	}
	if writes != 3 {
		t.Errorf("three pods took %d writes", writes)
	}
	b.admit()
	b.skipAdmission()
	b.cordon()
	b.prefer()
	b.rebalance(m)
	b.sideline()
	b.refuse(m)
	b.takeOver()

	b.preempt(m)
	b.failOver(leader.Kill)
}

func gpuReadFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	harness.Must(t, err)
	return string(text)
}
