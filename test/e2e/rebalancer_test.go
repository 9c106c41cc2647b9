package e2e

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const homeNode = "simulated-0"

// rebalancing is a master of three nodes with a rebalancer.
type rebalancing struct {
	*harness.Master
	t      *testing.T
	client kubernetes.Interface
}

// configure reloads the master with these settings for the rebalancer.
func (r rebalancing) configure(settings string) {
	before := r.Status("rebalancer").Restarts
	r.Write("master.yaml", rebalancingConfig(settings))
	r.Signal(syscall.SIGHUP)
	r.Await("rebalancer", "to run anew", func(s supervisor.Status) bool { return s.Restarts > before && s.State == supervisor.Running })
}

func rebalancingConfig(settings string) string {
	return `with: [rebalancer]
simulatedNodes: {count: 3, gpus: 1}
scheduler: {sharedGPU: true}
controllers: {args: {node-monitor-period: 500ms, node-eviction-rate: 10}}
rebalancer: {settleTime: 300ms, ` + settings + "}"
}

// deploy creates a Deployment that prefers the home node and leaves a failed one at once.
func (r rebalancing) deploy(name string, replicas int32, change func(*corev1.PodTemplateSpec)) []corev1.Pod {
	deployment := harness.Deployment(name, replicas)
	spec := &deployment.Spec.Template.Spec
	spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
		Weight:     100,
		Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: "In", Values: []string{homeNode}}}},
	}}}}
	spec.Tolerations = []corev1.Toleration{{Key: corev1.TaintNodeNotReady, Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(0))}}
	if change != nil {
		change(&deployment.Spec.Template)
	}
	_, err := r.client.AppsV1().Deployments(metav1.NamespaceDefault).Create(r.t.Context(), deployment, metav1.CreateOptions{})
	harness.Must(r.t, err)
	return harness.AwaitPods(r.t, r.client, name, int(replicas))
}

// awaitPlaces waits until the nodes of an app's running pods satisfy ok.
func (r rebalancing) awaitPlaces(app string, count int, ok func(nodes []string) bool) (pods []corev1.Pod) {
	r.t.Helper()
	harness.Eventually(r.t, "the pods of "+app+" to move", func() error {
		list, err := r.client.CoreV1().Pods("").List(r.t.Context(), metav1.ListOptions{LabelSelector: "app=" + app, FieldSelector: "status.phase=Running"})
		harness.Must(r.t, err)
		pods = slices.DeleteFunc(list.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		var nodes []string
		for _, pod := range pods {
			nodes = append(nodes, pod.Spec.NodeName)
		}
		return harness.Unless(len(nodes) == count && ok(nodes), "they are on %v", nodes)
	})
	return pods
}

func allAtHome(nodes []string) bool {
	return !slices.ContainsFunc(nodes, func(node string) bool { return node != homeNode })
}
func noneAtHome(nodes []string) bool { return !slices.Contains(nodes, homeNode) }

func (r rebalancing) patchNode(node, patch string) {
	_, err := r.client.CoreV1().Nodes().Patch(r.t.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	harness.Must(r.t, err)
}

func (r rebalancing) cordonHome(cordoned bool) {
	r.patchNode(homeNode, fmt.Sprintf(`{"spec": {"unschedulable": %t}}`, cordoned))
}

func (r rebalancing) remove(apps ...string) {
	for _, app := range apps {
		harness.Must(r.t, r.client.AppsV1().Deployments(metav1.NamespaceDefault).Delete(r.t.Context(), app, metav1.DeleteOptions{}))
		harness.AwaitPods(r.t, r.client, app, 0)
	}
}

func (r rebalancing) metric(series string) int {
	_, text := r.Get("/metrics", harness.Config(r.t, r.AdminKubeconfig()))
	total := 0
	for _, match := range regexp.MustCompile(`(?m)^master_rebalancer_`+regexp.QuoteMeta(series)+`\S* (\d+)$`).FindAllStringSubmatch(text, -1) {
		value, _ := strconv.Atoi(match[1])
		total += value
	}
	return total
}

// requireEvictions lets passes go by, and then counts the evictions of an app's pods.
func (r rebalancing) requireEvictions(app string, want, passes int) {
	r.t.Helper()
	until := r.metric("passes_total") + passes
	for done := 0; done < until; done = r.metric("passes_total") {
		harness.Eventually(r.t, "a pass", func() error { return harness.Unless(r.metric("passes_total") > done, "there was none") })
	}
	evictions := slices.DeleteFunc(r.AuditedWrites(), func(w harness.Write) bool {
		return w.Resource != "pods/eviction" || !w.Accepted() || !strings.HasPrefix(w.Name, app+"-")
	})
	if len(evictions) != want {
		r.t.Errorf("%d pods of %s were evicted, want %d", len(evictions), app, want)
	}
}

func TestRebalancer(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady(append(m.AuditArgs(), "--config", m.Write("master.yaml", rebalancingConfig("")))...)
	step := func(name string, run func(*testing.T, rebalancing)) {
		if !t.Run(name, func(t *testing.T) { run(t, rebalancing{m.In(t), t, m.Client()}) }) {
			t.FailNow() // each starts from where the last ended
		}
	}
	harness.Eventually(t, "every node to take pods", func() error {
		nodes, err := m.Client().CoreV1().Nodes().List(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		return harness.Unless(!slices.ContainsFunc(nodes.Items, func(node corev1.Node) bool { return len(node.Spec.Taints) > 0 }), "one has a taint")
	})

	step("pods return after an outage", func(t *testing.T, r rebalancing) {
		r.deploy("web", 3, nil)
		r.awaitPlaces("web", 3, allAtHome)
		r.patchNode(homeNode, `{"metadata": {"annotations": {"master/simulated-outage": "true"}}}`)
		r.awaitPlaces("web", 3, noneAtHome)
		r.patchNode(homeNode, `{"metadata": {"annotations": {"master/simulated-outage": null}}}`)
		pods := r.awaitPlaces("web", 3, allAtHome)
		awaitPodEvent(t, r.client, pods[0].Name, "Replaces web-")

		r.configure("interval: 10ms")
		r.requireEvictions("web", 3, 20)
		// One at a time: each replacement runs before the next eviction.
		awaited := false
		for _, write := range r.AuditedWrites() {
			switch write.Resource {
			case "pods/eviction":
				if awaited {
					t.Errorf("%s was evicted before the last replacement was bound", write.Name)
				}
				awaited = true
			case "pods/binding":
				awaited = false
			}
		}
		r.remove("web")
	})

	step("obstacles", func(t *testing.T, r rebalancing) {
		wantCPU := func(spec *corev1.PodSpec, cpus string) {
			spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
		}
		scratch := func(pod *corev1.PodTemplateSpec) { pod.Spec.Volumes = []corev1.Volume{{Name: "scratch"}} }
		r.patchNode(homeNode, `{"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}`)
		large := r.deploy("large", 1, func(pod *corev1.PodTemplateSpec) { wantCPU(&pod.Spec, "8") })[0]
		local := r.deploy("local", 1, scratch)[0]
		critical := r.deploy("critical", 1, func(pod *corev1.PodTemplateSpec) { pod.Spec.PriorityClassName = "system-cluster-critical" })[0]
		budgeted := r.deploy("budgeted", 1, nil)[0]
		r.deploy("willing", 1, func(pod *corev1.PodTemplateSpec) {
			scratch(pod)
			pod.Annotations = map[string]string{"descheduler.alpha.kubernetes.io/evict": "true"}
		})
		bare, filler := harness.Pod("bare"), harness.Pod("filler")
		bare.Spec.Affinity, filler.Spec.NodeName = large.Spec.Affinity, homeNode
		wantCPU(&filler.Spec, "28")
		harness.CreatePod(t, r.client, bare)
		harness.CreatePod(t, r.client, filler)
		harness.AwaitPods(t, r.client, "bare", 1)
		r.CLI("kubectl", "create", "pdb", "budgeted", "--selector", "app=budgeted", "--min-available", "1")
		awaitPodEvent(t, r.client, large.Name, "prefers "+homeNode, "untolerated taint")
		r.requireEvictions("willing", 0, 2)

		// A DaemonSet whose pods never become ready.
		agent := harness.Deployment("agent", 0)
		agent.Spec.Template.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/never"}}
		_, err := r.client.AppsV1().DaemonSets(metav1.NamespaceDefault).Create(t.Context(), &appsv1.DaemonSet{
			ObjectMeta: agent.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: agent.Spec.Selector, Template: agent.Spec.Template},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		r.patchNode(homeNode, `{"spec": {"taints": null}}`)
		awaitPodEvent(t, r.client, budgeted.Name, "has not settled")
		r.requireEvictions("willing", 0, 6)
		r.CLI("kubectl", "delete", "daemonset", "agent")

		r.awaitPlaces("willing", 1, allAtHome)
		awaitPodEvent(t, r.client, large.Name, "Insufficient cpu")
		awaitPodEvent(t, r.client, local.Name, "local storage")
		awaitPodEvent(t, r.client, critical.Name, "it is critical")
		awaitPodEvent(t, r.client, "bare", "no owner")
		awaitPodEvent(t, r.client, budgeted.Name, "disruption budget")
		for _, app := range []string{"large", "local", "critical", "budgeted"} {
			r.requireEvictions(app, 0, 1)
		}
		r.CLI("kubectl", "delete", "pdb/budgeted", "pod/filler", "pod/bare")
		r.awaitPlaces("budgeted", 1, allAtHome)
		r.awaitPlaces("large", 1, allAtHome)
		r.remove("large", "local", "critical", "budgeted", "willing")
	})

	step("broken rules", func(t *testing.T, r rebalancing) {
		r.deploy("picky", 1, func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "retired", Operator: "DoesNotExist"}},
			}}}
		})
		r.patchNode(homeNode, `{"metadata": {"labels": {"retired": ""}}}`)
		r.awaitPlaces("picky", 1, noneAtHome)
		r.requireEvictions("picky", 1, 3)
		r.remove("picky")

		r.deploy("intolerant", 1, nil)
		r.patchNode(homeNode, `{"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}`)
		r.awaitPlaces("intolerant", 1, noneAtHome)
		if r.metric(`decisions_total{outcome="queued"}`) == 0 {
			t.Error("pods left a node that had only just changed")
		}
		r.remove("intolerant")
		r.patchNode(homeNode, `{"spec": {"taints": null}}`)

		r.deploy("shy", 1, func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "loud"}},
			}}}
		})
		loud := harness.Pod("loud")
		loud.Spec.NodeName = homeNode
		harness.CreatePod(t, r.client, loud)
		r.awaitPlaces("shy", 1, noneAtHome)
		r.remove("shy")

		for app, action := range map[string]corev1.UnsatisfiableConstraintAction{"soft": corev1.ScheduleAnyway, "hard": corev1.DoNotSchedule} {
			r.patchNode(homeNode, `{"spec": {"taints": [{"key": "repair", "effect": "NoSchedule"}]}}`)
			r.deploy(app, 3, func(pod *corev1.PodTemplateSpec) {
				pod.Spec.Affinity, pod.Spec.TopologySpreadConstraints = nil, []corev1.TopologySpreadConstraint{{
					MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: action,
					NodeTaintsPolicy: new(corev1.NodeInclusionPolicyHonor), LabelSelector: &metav1.LabelSelector{MatchLabels: pod.Labels},
				}}
			})
			r.patchNode(homeNode, `{"spec": {"taints": null}}`)
			r.awaitPlaces(app, 3, func(nodes []string) bool { return len(slices.Compact(slices.Sorted(slices.Values(nodes)))) == 3 })
			r.requireEvictions(app, 1, 3)
			r.remove(app)
		}
	})

	step("shared GPUs count", func(t *testing.T, r rebalancing) {
		wantCard := func(pod *corev1.PodTemplateSpec) { pod.Spec.Containers = gpuPod("app", "app", nil).Spec.Containers }
		first := r.deploy("first", 1, wantCard)[0]
		second := r.deploy("second", 1, wantCard)[0]
		if first.Spec.NodeName != homeNode {
			t.Fatalf("the first pod is on %s", first.Spec.NodeName)
		}
		awaitPodEvent(t, r.client, second.Name, "prefers "+homeNode, "no room on their GPUs")
		// Both pods want the only card, and the first by name gets it.
		r.deploy("third", 1, wantCard)
		// The cordon keeps the card from coming free in the middle of a pass, after the turn of "second".
		r.cordonHome(true)
		r.remove("first")
		r.cordonHome(false)
		r.awaitPlaces("second", 1, allAtHome)
		r.requireEvictions("second", 1, 3)
		r.requireEvictions("third", 0, 3)
		r.remove("third", "second")
	})

	step("a move that does not help is not repeated", func(t *testing.T, r rebalancing) {
		// Its pods name their node, and so never meet the scheduler.
		r.deploy("pinned", 1, func(pod *corev1.PodTemplateSpec) { pod.Spec.NodeName = "simulated-1" })
		harness.Eventually(t, "the move to be judged", func() error {
			return harness.Unless(r.metric(`moves_total{helped="false"}`) == 1, "it has not been")
		})
		r.requireEvictions("pinned", 1, 10)
		awaitPodEvent(t, r.client, harness.AwaitPods(t, r.client, "pinned", 1)[0].Name, "did not help", "stay until")
		r.remove("pinned")
	})

	step("dry run and policy", func(t *testing.T, r rebalancing) {
		policy := func(namespace string, limit int) string {
			return "policyFile: " + r.Write(fmt.Sprint(namespace, limit, ".yaml"), fmt.Sprintf(`
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictTotal: %d
profiles:
- name: home
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeAffinity]}}
  pluginConfig:
  - name: RemovePodsViolatingNodeAffinity
    args: {namespaces: {include: [%s]}, nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]}
`, limit, namespace))
		}
		r.configure("interval: 10ms, dryRun: true")
		r.cordonHome(true)
		pods := r.deploy("away", 2, nil)
		r.cordonHome(false)
		awaitPodEvent(t, r.client, pods[0].Name, "Dry run", "for "+homeNode)
		r.configure("interval: 10ms, margin: 1000")
		awaitPodEvent(t, r.client, pods[0].Name, "short of the margin of 1000")
		r.configure("interval: 10ms, " + policy("default", 0))
		awaitPodEvent(t, r.client, pods[0].Name, "maxNoOfPodsToEvictTotal")
		r.configure("interval: 10ms, " + policy("other", 1))
		r.requireEvictions("away", 0, 8)

		// With no interval, a round that reaches its limit is still followed by another.
		r.configure(policy("default", 1))
		r.awaitPlaces("away", 2, allAtHome)
		r.remove("away")
	})

	step("the descheduler's protections", func(t *testing.T, r rebalancing) {
		r.configure("interval: 10ms, policyFile: " + r.Write("protections.yaml", `
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
- name: home
  plugins: {deschedule: {enabled: [RemovePodsViolatingNodeAffinity, PodLifeTime], disabled: [PodLifeTime]}}
  pluginConfig:
  - {name: RemovePodsViolatingNodeAffinity, args: {nodeAffinityType: [preferredDuringSchedulingIgnoredDuringExecution]}}
  - {name: DefaultEvictor, args: {podProtections: {extraEnabled: [PodsWithPVC], config: {PodsWithPVC: {protectedStorageClasses: [{name: slow}]}}}}}
`))
		r.CLI("kubectl", "create", "-f", r.Write("volume.yaml", `---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}, spec: {storageClassName: slow, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /absent}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: slow, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
`))
		r.cordonHome(true)
		stateful := r.deploy("stateful", 1, func(pod *corev1.PodTemplateSpec) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
		})[0]
		unwilling := r.deploy("unwilling", 1, func(pod *corev1.PodTemplateSpec) {
			pod.Annotations = map[string]string{"descheduler.alpha.kubernetes.io/prefer-no-eviction": "true"}
		})[0]
		// With no room in the quota, this pod's move lasts until its owner is deleted.
		doomed := r.deploy("doomed", 1, nil)[0]
		r.CLI("kubectl", "create", "quota", "full", "--hard", "pods=0")
		r.CLI("kubectl", "wait", "quota/full", "--for=jsonpath={.status.hard.pods}=0")
		r.cordonHome(false)
		awaitPodEvent(t, r.client, stateful.Name, "protected storage class slow")
		awaitPodEvent(t, r.client, unwilling.Name, "prefer-no-eviction")
		awaitPodEvent(t, r.client, doomed.Name, "Evicted from")
		r.remove("stateful", "unwilling", "doomed")
		awaitPodEvent(t, r.client, doomed.Name, "its owner was deleted")
		r.CLI("kubectl", "delete", "quota", "full")
	})

	step("lost answers", func(t *testing.T, r rebalancing) {
		r.Write("master.yaml", "without: [scheduler]\n"+rebalancingConfig(""))
		r.CLI("reload")
		checkLostAnswers(t, r.Master)
	})
}
