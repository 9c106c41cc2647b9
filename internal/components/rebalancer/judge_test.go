package rebalancer

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components/rebalancer/policy"
	"github.com/master/master/internal/scheduling/profiles"
)

type (
	podOption  func(*corev1.Pod)
	nodeOption func(*corev1.Node)
)

// testNode returns a node with four CPUs.
func testNode(name string, options ...nodeOption) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	node.Status.Allocatable = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("4"), corev1.ResourceMemory: resource.MustParse("8Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	for _, option := range options {
		option(node)
	}
	return node
}

func withSSD(node *corev1.Node) { node.Labels["ssd"] = "true" }

func tainted(node *corev1.Node) {
	node.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
}

// testPod returns a pod whose app label is its name up to the first dash.
func testPod(name, node string, options ...podOption) *corev1.Pod {
	app, _, _ := strings.Cut(name, "-")
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, UID: types.UID(name), Labels: map[string]string{"app": app}},
		Spec:       corev1.PodSpec{NodeName: node, SchedulerName: corev1.DefaultSchedulerName, Containers: []corev1.Container{{Name: "main"}}},
	}
	for _, option := range options {
		option(pod)
	}
	return pod
}

func cpus(amount string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(amount)}
	}
}

func needsSSD(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"ssd": "true"} }

func prefersSSD(pod *corev1.Pod) {
	term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "ssd", Operator: corev1.NodeSelectorOpExists}}}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: term}},
	}}
}

func tiedTo(node string) podOption {
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{node}}}}
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}

func selectApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func sameNodeAs(app string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selectApp(app)}}
}

func avoids(app string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: sameNodeAs(app)}}
	}
}

func follows(app string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: sameNodeAs(app)}}
	}
}

func spreads(action corev1.UnsatisfiableConstraintAction) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{
			{MaxSkew: 1, TopologyKey: corev1.LabelHostname, WhenUnsatisfiable: action, LabelSelector: selectApp(pod.Labels["app"])},
		}
	}
}

// defaultModel has upstream's default profile. Nodes and pods reach it through load.
func defaultModel(t *testing.T) *model { return modelOf(t, "") }

func modelOf(t *testing.T, schedulerFile string) *model {
	t.Helper()
	file, err := profiles.ReadFile(schedulerFile)
	if err != nil {
		t.Fatal(err)
	}
	client := fake.NewSimpleClientset()
	m, err := newModel(t.Context(), file, nil, &rest.Config{}, client, informers.NewSharedInformerFactory(client, 0))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.close)
	return m
}

func writeFile(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// onlyStrategy returns a policy that enables one of the descheduler's strategies.
func onlyStrategy(t *testing.T, strategy string) *policy.Policy {
	t.Helper()
	text := "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy\nprofiles: [{name: p, plugins: {deschedule: {enabled: [" + strategy + "]}}}]"
	read, err := policy.ReadFile(writeFile(t, text))
	if err != nil {
		t.Fatal(err)
	}
	return &read
}

func TestVerdicts(t *testing.T) {
	type (
		nodes = []*corev1.Node
		pods  = []*corev1.Pod
	)
	web := func(options ...podOption) *corev1.Pod { return testPod("web", "a", options...) }
	a, b, taintedA, ssdB := testNode("a"), testNode("b"), testNode("a", tainted), testNode("b", withSSD)
	everyRule := policy.Default()
	onlyTaints, onlyAntiAffinity := onlyStrategy(t, "RemovePodsViolatingNodeTaints"), onlyStrategy(t, "RemovePodsViolatingInterPodAntiAffinity")

	for _, c := range []struct {
		name  string
		nodes nodes
		// The first pod is judged.
		pods   pods
		policy *policy.Policy
		margin int64
		// The detail of want is a part of the whole.
		want verdict
	}{
		{name: "an emptier node is no reason to move", nodes: nodes{a, b}, pods: pods{web(), testPod("db", "a", cpus("3"))}},
		{name: "an overfull node is no reason to move", nodes: nodes{a, b}, pods: pods{web(cpus("2")), testPod("db", "a", cpus("3"))}},
		{name: "another scheduler's pod", nodes: nodes{taintedA, b}, pods: pods{web(func(pod *corev1.Pod) { pod.Spec.SchedulerName = "other" })}},

		{name: "a taint", nodes: nodes{taintedA, b}, pods: pods{web()}, want: verdict{target: "b", detail: "its tolerations"}},
		{name: "a tolerated taint", nodes: nodes{taintedA, b}, pods: pods{web(func(pod *corev1.Pod) {
			pod.Spec.Tolerations = []corev1.Toleration{{Key: "reserved", Operator: corev1.TolerationOpExists}}
		})}},
		{name: "required node affinity", nodes: nodes{a, ssdB, testNode("c")}, pods: pods{web(needsSSD)}, want: verdict{target: "b", detail: "its required node affinity"}},
		{name: "its own anti-affinity", nodes: nodes{a, b}, pods: pods{web(avoids("db")), testPod("db", "a")}, want: verdict{target: "b", detail: "its pod anti-affinity"}},
		{name: "a neighbour's anti-affinity", nodes: nodes{a, b}, pods: pods{web(), testPod("db", "a", avoids("web"))}, want: verdict{target: "b", detail: "its pod anti-affinity"}},
		{name: "a pod does not repel itself", nodes: nodes{a, b}, pods: pods{web(avoids("web"))}},
		{name: "pod affinity is not enforced", nodes: nodes{a, b}, pods: pods{web(follows("db")), testPod("db", "b")}},
		{
			name: "required spread", nodes: nodes{a, b}, pods: pods{web(spreads(corev1.DoNotSchedule)), testPod("web-2", "a")},
			want: verdict{target: "b", detail: "its required topology spread"},
		},
		{name: "required spread within its skew", nodes: nodes{a, b}, pods: pods{web(spreads(corev1.DoNotSchedule)), testPod("web-2", "a"), testPod("web-3", "b")}},

		{name: "a broken rule needs no margin", nodes: nodes{taintedA, b}, pods: pods{web()}, margin: 10000, want: verdict{target: "b"}},
		{name: "the best node is the target", nodes: nodes{taintedA, b, testNode("c")}, pods: pods{web(), testPod("db", "b", cpus("3"))}, want: verdict{target: "c"}},
		{name: "a tie goes to the first name", nodes: nodes{taintedA, testNode("c"), b}, pods: pods{web()}, want: verdict{target: "b"}},
		{
			name: "no other node has room", nodes: nodes{taintedA, b}, pods: pods{web(cpus("2")), testPod("db", "b", cpus("3"))},
			want: verdict{obstacle: noRoom, detail: "no other node fits"},
		},
		{name: "a pod that is tied to its node", nodes: nodes{taintedA, b}, pods: pods{web(tiedTo("a"))}, want: verdict{obstacle: noRoom}},

		{name: "a preferred node", nodes: nodes{a, ssdB}, pods: pods{web(prefersSSD)}, margin: 100, want: verdict{target: "b", detail: "suits its preferred node affinity better"}},
		{name: "its own node is as preferred", nodes: nodes{testNode("a", withSSD), ssdB}, pods: pods{web(prefersSSD), testPod("db", "a", cpus("3"))}},
		// Node affinity has the weight 2, and the nodes are otherwise equal.
		{name: "a gain that equals the margin", nodes: nodes{a, ssdB}, pods: pods{web(prefersSSD)}, margin: 200, want: verdict{target: "b"}},
		{name: "a gain below the margin", nodes: nodes{a, ssdB}, pods: pods{web(prefersSSD)}, margin: 201, want: verdict{obstacle: belowMargin, detail: "short of the margin of 201"}},
		{
			name: "the preferred node is full", nodes: nodes{a, ssdB, testNode("c")}, pods: pods{web(prefersSSD, cpus("2")), testPod("db", "b", cpus("3"))},
			want: verdict{obstacle: noRoom, detail: "it prefers b, which cannot take it: Insufficient cpu"},
		},
		{
			name: "the scheduler would choose a third node", pods: pods{web(prefersSSD)},
			nodes: nodes{a, testNode("c"), testNode("b", withSSD, func(node *corev1.Node) {
				node.Spec.Taints = []corev1.Taint{{Key: "slow", Effect: corev1.TaintEffectPreferNoSchedule}}
			})},
			want: verdict{obstacle: belowMargin, detail: "it prefers b, but the scheduler would not choose that node"},
		},
		{
			name: "preferred spread", nodes: nodes{a, b}, pods: pods{web(spreads(corev1.ScheduleAnyway)), testPod("web-2", "a"), testPod("web-3", "a")},
			want: verdict{target: "b", detail: "suits its preferred topology spread better"},
		},
		{
			name: "a move that would only mirror the spread", nodes: nodes{a, b},
			pods: pods{web(spreads(corev1.ScheduleAnyway)), testPod("web-2", "a", cpus("3")), testPod("web-3", "b")},
		},

		{name: "a requirement that the policy leaves out", nodes: nodes{a, ssdB}, pods: pods{web(needsSSD)}, policy: onlyTaints},
		{name: "a preference that the policy leaves out", nodes: nodes{a, ssdB}, pods: pods{web(prefersSSD)}, policy: onlyTaints},
		{
			name: "a rule that the policy leaves out does not hide another", nodes: nodes{taintedA, b}, pods: pods{web(avoids("db")), testPod("db", "a")},
			policy: onlyAntiAffinity, want: verdict{target: "b", detail: "its pod anti-affinity"},
		},
		{
			name: "the target must also satisfy the rules that the policy leaves out", nodes: nodes{taintedA, b}, pods: pods{web(needsSSD)},
			policy: onlyTaints, want: verdict{obstacle: noRoom, detail: "its tolerations"},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			j := judge{model: defaultModel(t), policy: *cmp.Or(c.policy, &everyRule), margin: c.margin}
			if err := j.load(c.nodes, c.pods); err != nil {
				t.Fatal(err)
			}
			if err := j.lift(t.Context(), c.pods[0]); err != nil {
				t.Fatal(err)
			}
			got, err := j.consider(t.Context(), c.pods[0])
			if err != nil || got.target != c.want.target || got.obstacle != c.want.obstacle || !strings.Contains(got.detail, c.want.detail) {
				t.Errorf("the verdict is %+v (error %v), want %+v", got, err, c.want)
			}
		})
	}
}

func TestAMoveTakesRoomFromTheNextPod(t *testing.T) {
	first, second := testPod("first", "a", cpus("3")), testPod("second", "a", cpus("3"))
	j := judge{model: defaultModel(t), policy: policy.Default()}
	if err := j.load([]*corev1.Node{testNode("a", tainted), testNode("b")}, []*corev1.Pod{first, second}); err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		pod    *corev1.Pod
		target string
	}{{first, "b"}, {second, ""}} {
		if err := j.lift(t.Context(), step.pod); err != nil {
			t.Fatal(err)
		}
		got, err := j.consider(t.Context(), step.pod)
		if err != nil || got.target != step.target {
			t.Fatalf("the verdict on %s is %+v (error %v), want the target %q", step.pod.Name, got, err, step.target)
		}
		if err := j.put(step.pod, cmp.Or(got.target, "a")); err != nil {
			t.Fatal(err)
		}
	}
}
