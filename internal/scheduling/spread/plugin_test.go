package spread

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is a random cluster in the scheduler's own cache.
type cluster struct {
	*rand.Rand
	cache     cache.Cache
	snapshot  *cache.Snapshot
	informers informers.SharedInformerFactory
	pods      []*corev1.Pod
	made      int
}

const nodeCount = 12

func pick[T any](c *cluster, choices ...T) T { return choices[c.IntN(len(choices))] }

func (c *cluster) app() string { return fmt.Sprint("app-", c.IntN(6)) }

func newCluster(t *testing.T, seed uint64) *cluster {
	metrics.Register()
	c := &cluster{
		Rand: rand.New(rand.NewPCG(seed, 0)), cache: cache.New(t.Context(), nil, false, false), snapshot: cache.NewEmptySnapshot(),
		// The informers are never started. The test fills their stores.
		informers: informers.NewSharedInformerFactory(kubernetes.NewForConfigOrDie(&rest.Config{}), 0),
	}
	// In some clusters few nodes have a zone or a rack, so that often no feasible one has.
	sparse := c.IntN(3) == 0
	for i := range nodeCount {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("node-", i), Labels: map[string]string{}}}
		for _, l := range [][2]string{{corev1.LabelHostname, node.Name}, {corev1.LabelTopologyZone, pick(c, "a", "b", "c", "")}, {"rack", pick(c, "1", "2")}} {
			present := c.IntN(6) > 0
			if sparse && l[0] != corev1.LabelHostname {
				present = !present
			}
			if present {
				node.Labels[l[0]] = l[1]
			}
		}
		if c.IntN(6) == 0 {
			node.Spec.Taints = []corev1.Taint{{Key: "reserved", Effect: corev1.TaintEffectNoSchedule}}
		}
		c.cache.AddNode(klog.Background(), node)
	}
	for range 4 {
		app := c.app()
		must(t, c.informers.Apps().V1().ReplicaSets().Informer().GetStore().Add(&appsv1.ReplicaSet{
			ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: app},
			Spec:       appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}},
		}))
	}
	must(t, c.informers.Core().V1().Services().Informer().GetStore().Add(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "one", Name: "web"}, Spec: corev1.ServiceSpec{Selector: map[string]string{"tier": "web"}},
	}))
	return c
}

func (c *cluster) newPod() *corev1.Pod {
	c.made++
	app, name := c.app(), fmt.Sprint("pod-", c.made)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Namespace: pick(c, "one", "one", "two"), Name: name, UID: types.UID(name),
		Labels:          map[string]string{"app": app, pick(c, "tier", "other"): pick(c, "web", "db")},
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: app, Controller: new(true)}},
	}}
	if c.IntN(4) == 0 {
		pod.Spec.NodeSelector = map[string]string{"rack": "1"}
	}
	for range pick(c, 0, 0, 1, 2, 3) {
		expression := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
			return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "app", Operator: operator, Values: values}}}
		}
		pod.Spec.TopologySpreadConstraints = append(pod.Spec.TopologySpreadConstraints, corev1.TopologySpreadConstraint{
			MaxSkew: 1 + c.Int32N(3), TopologyKey: pick(c, corev1.LabelHostname, corev1.LabelTopologyZone, "rack"),
			WhenUnsatisfiable: pick(c, corev1.ScheduleAnyway, corev1.ScheduleAnyway, corev1.DoNotSchedule),
			MatchLabelKeys:    pick(c, nil, []string{"tier"}),
			NodeTaintsPolicy:  pick(c, nil, new(corev1.NodeInclusionPolicyHonor)),
			LabelSelector: pick(c, nil, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: pod.Labels},
				&metav1.LabelSelector{MatchLabels: map[string]string{"app": c.app()}}, expression(metav1.LabelSelectorOpExists),
				expression(metav1.LabelSelectorOpIn, app), expression(metav1.LabelSelectorOpIn, app, c.app()), expression(metav1.LabelSelectorOpNotIn, app)),
		})
	}
	return pod
}

// change adds, relabels or removes a pod.
func (c *cluster) change(t *testing.T) {
	log, pod := klog.Background(), c.newPod()
	switch i := c.IntN(2*len(c.pods) + 1); {
	case i >= len(c.pods):
		pod.Spec.NodeName = fmt.Sprint("node-", c.IntN(nodeCount))
		c.pods = append(c.pods, pod)
		must(t, c.cache.AddPod(log, pod))
	case c.IntN(2) == 0:
		changed := c.pods[i].DeepCopy()
		changed.Labels, changed.DeletionTimestamp = pod.Labels, pick(c, nil, nil, &metav1.Time{})
		must(t, c.cache.UpdatePod(log, c.pods[i], changed))
		c.pods[i] = changed
	default:
		must(t, c.cache.RemovePod(log, c.pods[i]))
		c.pods = append(c.pods[:i], c.pods[i+1:]...)
	}
	must(t, c.cache.UpdateSnapshot(log, c.snapshot))
}

// framework builds a file's profile as the scheduler does, without the plugins that need a server.
func (c *cluster) framework(t *testing.T, file *configv1.KubeSchedulerConfiguration) framework.Framework {
	file.APIVersion, file.Kind = configv1.SchemeGroupVersion.String(), "KubeSchedulerConfiguration"
	text, err := json.Marshal(file)
	must(t, err)
	decoded := &config.KubeSchedulerConfiguration{}
	must(t, runtime.DecodeInto(scheme.Codecs.UniversalDecoder(), text, decoded))
	profile, registry := &decoded.Profiles[0], plugins.NewInTreeRegistry()
	var kept []config.Plugin
	for _, p := range profile.Plugins.MultiPoint.Enabled {
		if p.Name == names.PodTopologySpread || p.Name == names.PrioritySort || p.Name == names.DefaultBinder {
			kept = append(kept, p)
		}
	}
	profile.Plugins.MultiPoint.Enabled, registry[Name] = kept, New
	built, err := frameworkruntime.NewFramework(t.Context(), registry, profile,
		frameworkruntime.WithInformerFactory(c.informers), frameworkruntime.WithSnapshotSharedLister(c.snapshot))
	must(t, err)
	return built
}

func TestScoresAreUpstreams(t *testing.T) {
	profiles := []configv1.KubeSchedulerProfile{
		{},
		{Plugins: &configv1.Plugins{MultiPoint: configv1.PluginSet{Enabled: []configv1.Plugin{{Name: names.PodTopologySpread, Weight: new(int32(7))}}}}},
		{PluginConfig: []configv1.PluginConfig{{Name: names.PodTopologySpread, Args: runtime.RawExtension{Raw: []byte(
			`{"defaultingType": "List", "defaultConstraints": [{"maxSkew": 1, "topologyKey": "rack", "whenUnsatisfiable": "ScheduleAnyway"}]}`)}}}},
		{PluginConfig: []configv1.PluginConfig{{Name: names.PodTopologySpread, Args: runtime.RawExtension{Raw: []byte(`{"defaultingType": "List"}`)}}}},
	}
	uneven := 0
	for seed := range uint64(40) {
		c, file := newCluster(t, seed), &configv1.KubeSchedulerConfiguration{Profiles: profiles[seed%4:][:1]}
		upstream := c.framework(t, file)
		file = file.DeepCopy()
		Enable(file)
		if enabled := file.Profiles[0].Plugins.Score.Enabled; len(enabled) != 1 || enabled[0].Name != Name {
			t.Fatalf("seed %d: the score plugins are %v", seed, enabled)
		}
		ours := c.framework(t, file)
		for step := range 150 {
			c.change(t)
			all, err := c.snapshot.List()
			must(t, err)
			pod, feasible := c.newPod(), all[c.IntN(nodeCount):]
			var scores [2][]int64
			for i, f := range []framework.Framework{upstream, ours} {
				state := framework.NewCycleState()
				must(t, f.RunPreScorePlugins(t.Context(), state, pod, feasible).AsError())
				results, status := f.RunScorePlugins(t.Context(), state, pod, feasible)
				must(t, status.AsError())
				for _, result := range results {
					scores[i] = append(scores[i], result.TotalScore)
				}
			}
			if !reflect.DeepEqual(scores[0], scores[1]) {
				t.Fatalf("seed %d, step %d: upstream scores %v, and ours %v, for %+v", seed, step, scores[0], scores[1], pod)
			}
			if scores[0][0] != scores[0][len(feasible)-1] {
				uneven++
			}
		}
	}
	if uneven < 1000 {
		t.Errorf("only %d cases had scores that differ between nodes", uneven)
	}
}

func TestIndexLeavesOutNodesAndStaysSmall(t *testing.T) {
	c, x := newCluster(t, 1), &index{}
	for range 300 {
		c.change(t)
		all, err := c.snapshot.List()
		must(t, err)
		x.dropOutdated(all)
		x.add(all)
		if found := x.search(all, query{{newLabel("one", "app", "absent")}}); len(found) > 0 || len(x.byGeneration) > 3*nodeCount {
			t.Fatalf("it found %d nodes, and has %d entries", len(found), len(x.byGeneration))
		}
	}
}

func TestProfileThatArrangesSpreadingItselfIsLeftAlone(t *testing.T) {
	named, all := []configv1.Plugin{{Name: names.PodTopologySpread}}, []configv1.Plugin{{Name: "*"}}
	for _, arranged := range []configv1.Plugins{
		{MultiPoint: configv1.PluginSet{Disabled: named}}, {MultiPoint: configv1.PluginSet{Disabled: all}},
		{Score: configv1.PluginSet{Enabled: named}}, {Score: configv1.PluginSet{Disabled: all}}, {PreScore: configv1.PluginSet{Disabled: named}},
	} {
		file := &configv1.KubeSchedulerConfiguration{Profiles: []configv1.KubeSchedulerProfile{{Plugins: arranged.DeepCopy()}}}
		if Enable(file); !reflect.DeepEqual(file.Profiles[0].Plugins, &arranged) {
			t.Errorf("%+v became %+v", arranged, file.Profiles[0].Plugins)
		}
	}
}
