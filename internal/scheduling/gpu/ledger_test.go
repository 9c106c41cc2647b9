package gpu

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

const (
	oneCard  = `[{"id": "a", "count": 3, "devmem": 1000, "devcore": 100, "type": "NVIDIA-T4", "numa": 1, "health": true}]`
	twoCards = "a,3,1000,100,NVIDIA-T4,0,true:b,3,1000,100,NVIDIA-A100,0,true,1,hami-core:"
	// Cards b and c share a NUMA node.
	numaCards  = "a,3,1000,100,T4,1,true:b,3,1000,100,T4,0,true:c,3,1000,100,T4,0,true:"
	scaledCard = "a,4,1000,200,T4,0,true:"
)

// podOf builds a pod from containers separated by ";". Each is a list of "init",
// "sidecar", "privileged", RESOURCE=AMOUNT and @ANNOTATION=VALUE. It gets gpu=1 as
// admission would add it, unless it has the word "unadmitted".
func podOf(name, text string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name), Annotations: map[string]string{}}}
	for words := range strings.SplitSeq(text, ";") {
		container, list := corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{}}}, &pod.Spec.Containers
		for word := range strings.FieldsSeq(words) {
			switch key, value, _ := strings.Cut(word, "="); {
			case key == "sidecar":
				container.RestartPolicy, list = new(corev1.ContainerRestartPolicyAlways), &pod.Spec.InitContainers
			case key == "init":
				list = &pod.Spec.InitContainers
			case key == "privileged":
				container.SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
			case key == "unadmitted":
			case key[0] == '@':
				pod.Annotations[key[1:]] = value
			default:
				container.Resources.Limits[corev1.ResourceName("nvidia.com/"+key)] = resource.MustParse(value)
			}
		}
		if OmitsCards(container) && !strings.Contains(words, "unadmitted") {
			container.Resources.Limits[hami.ResourceCards] = resource.MustParse("1")
		}
		*list = append(*list, container)
	}
	return pod
}

// nodeOf has the given annotations, as keys and values, and its name as a label.
func nodeOf(name string, annotations ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}}}
	for pair := range slices.Chunk(annotations, 2) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, pair[0], pair[1])
	}
	return node
}

// ledgerOf has one node, named "node".
func ledgerOf(cards string) *ledger {
	l := newLedger()
	l.markQuotasRead()
	l.observeNode(nodeOf("node", hami.NodeCards, cards))
	return l
}

func expectReservation(t *testing.T, l *ledger, pod *corev1.Pod, want string) {
	t.Helper()
	if got := reserve(l, pod); !strings.Contains(got, want) {
		t.Fatalf("%s: got %q, want %q", pod.Name, got, want)
	}
}

func reserve(l *ledger, pod *corev1.Pod) string {
	request, err := ParseRequest(pod)
	if err == nil {
		err = l.Reserve(request, "node")
	}
	if err != nil {
		return err.Error()
	}
	allocation, err := l.reconfirm(pod.UID)
	if err != nil {
		return err.Error()
	}
	return allocation.String()
}

func TestPlacement(t *testing.T) {
	for _, c := range []struct {
		cards string
		// The last pod is the one that is checked.
		pods []string
		want string
	}{
		{oneCard, []string{"gpu=1"}, "a,NVIDIA,1000,100:;"},
		{oneCard, []string{"; gpumem=300 gpucores=30"}, ";a,NVIDIA,300,30:;"},
		{oneCard, []string{"gpumem-percentage=25"}, "a,NVIDIA,250,0:;"},
		{oneCard, []string{"gpumem-percentage=100 gpumem=1"}, "a,NVIDIA,1,0:;"},
		{oneCard, []string{"gpucores=20"}, "a,NVIDIA,1000,20:;"},
		{oneCard, []string{"gpumem=1", "gpumem=1", "gpumem=1", "gpumem=1"}, "no room on their GPUs: no free slot"},
		{oneCard, []string{"gpumem=600", "gpumem=401"}, "no room on their GPUs: too little memory"},
		{oneCard, []string{"gpumem=1", "gpumem=1 gpucores=100"}, "all its cores are wanted"},
		{oneCard, []string{"gpumem=1 gpucores=100", "gpumem=1"}, "too few cores"},
		{oneCard, []string{"init gpumem=900; gpumem=300; gpumem=300", "gpumem=100"}, "a,NVIDIA,100,0:;"},
		{oneCard, []string{"init gpumem=900; gpumem=300", "gpumem=101"}, "too little memory"},
		{oneCard, []string{"sidecar gpumem=500; init gpumem=400; gpumem=100", "gpumem=101"}, "too little memory"},
		{oneCard, []string{"gpumem=600; gpumem=600"}, "can never fit"},
		{oneCard, []string{"gpumem=4Ei"}, "can never fit"},
		{oneCard, []string{"gpu=2"}, "even when idle: too few cards"},
		{oneCard, []string{"gpumem-percentage=101"}, "at most 100"},
		{oneCard, []string{"gpu=1 @hami.io/gpu-scheduler-policy=tight"}, `numa or mutex, not "tight"`},
		{oneCard, []string{"gpu=1 @hami.io/node-scheduler-policy=mutex"}, `binpack or spread, not "mutex"`},
		{oneCard, []string{"unadmitted gpumem=5; gpu=1 gpumem=7"}, "add `nvidia.com/gpu: 1`"},
		{oneCard, []string{"init unadmitted gpucores=5; gpu=1"}, "add `nvidia.com/gpu: 1`"},
		{oneCard, []string{"gpu=0 gpumem=5; gpumem=7"}, ";a,NVIDIA,7,0:;"},
		{oneCard, []string{"unadmitted priority=1; gpumem=7 priority=0"}, ";a,NVIDIA,7,0:;"},
		{oneCard, []string{"privileged; gpu=1"}, "is privileged"},
		{oneCard, []string{"gpumem=1", "gpumem=1 @hami.io/gpu-scheduler-policy=mutex"}, "the policy is mutex"},
		{oneCard, []string{"gpumem=1 @nvidia.com/vgpu-mode=mig,hami-core"}, "a,NVIDIA"},
		{oneCard, []string{"gpumem=1 @nvidia.com/vgpu-mode=mps"}, "selectors exclude"},
		{oneCard, []string{"gpu=1 @nvidia.com/numa-bind=yes"}, "true or false"},
		{"a,3,1000,100,T4,0,true,0,remote:", []string{"gpu=1"}, "remote mode"},
		{scaledCard, []string{"gpumem=1 gpucores=100", "gpumem=1 gpucores=100"}, "a,NVIDIA,1,100:;"},
		{scaledCard, []string{"gpumem=1 gpucores=100", "gpumem=1 gpucores=100", "gpumem=1"}, "too few cores"},
		{numaCards, []string{"gpu=2 gpumem=5"}, "a,NVIDIA,5,0:b,NVIDIA,5,0:;"},
		{numaCards, []string{"gpu=2 gpumem=5 @nvidia.com/numa-bind=true"}, "b,NVIDIA,5,0:c,NVIDIA,5,0:;"},
		{numaCards, []string{"gpu=3 @nvidia.com/numa-bind=true"}, "even when idle: too few cards on one NUMA node"},
		{numaCards, []string{"gpu=1 @nvidia.com/use-gpuuuid=c", "gpu=2 @nvidia.com/numa-bind=true"}, "no room on their GPUs: too few cards on one NUMA node"},
		{numaCards, []string{"gpumem=5", "gpumem=5 @hami.io/gpu-scheduler-policy=numa,binpack"}, "b,NVIDIA,5,0:;"},
		{numaCards, []string{"gpumem=5", "gpumem=5 @hami.io/gpu-scheduler-policy=binpack,numa"}, "a,NVIDIA,5,0:;"},
		{twoCards, []string{"gpu=2 gpumem=5"}, "a,NVIDIA,5,0:b,NVIDIA,5,0:;"},
		{twoCards, []string{"gpumem=5", "gpumem=5"}, "b,NVIDIA,5,0:;"},
		{twoCards, []string{"gpumem=5", "gpumem=5 @hami.io/gpu-scheduler-policy=binpack"}, "a,NVIDIA,5,0:;"},
		{twoCards, []string{"gpumem=200", "gpumem=800; gpumem=1000"}, "a,NVIDIA,800,0:;b,NVIDIA,1000,0:;"},
		{twoCards, []string{"gpu=1 @nvidia.com/use-gputype=v100,a100"}, "b,NVIDIA"},
		{twoCards, []string{"gpu=1 @nvidia.com/nouse-gputype=t4"}, "b,NVIDIA"},
		{twoCards, []string{"gpu=1 @nvidia.com/use-gpuuuid=b @nvidia.com/nouse-gpuuuid=b"}, "selectors exclude"},
		{`[{"id": "a", "count": 1, "devmem": 1, "devcore": 100}]`, []string{"gpu=1"}, "an unhealthy card"},
		{"", []string{"gpu=1"}, "no shared GPU"},
		{"a,many,1,1,t,0,true:", []string{"gpu=1"}, "malformed"},
		{`[{"id": "a"}, {"id": "a"}]`, []string{"gpu=1"}, "repeated"},
	} {
		l, got := ledgerOf(c.cards), ""
		for i, pod := range c.pods {
			got = reserve(l, podOf(fmt.Sprint(i), pod))
		}
		if !strings.Contains(got, c.want) || strings.HasSuffix(c.want, ";") && got != c.want {
			t.Errorf("%q on %s: got %q, want %q", c.pods, c.cards, got, c.want)
		}
	}
}

func TestBoundPodsHoldTheirCardsUntilTheyEnd(t *testing.T) {
	l := ledgerOf(oneCard)
	expect := func(name, want string) {
		t.Helper()
		expectReservation(t, l, podOf(name, "gpumem=600"), want)
	}
	expect("waiting", "a,NVIDIA,600")

	late := podOf("late", "gpumem=600")
	late.Spec.NodeName, late.Annotations[hami.Allocated] = "node", "a,NVIDIA,600,0:;"
	late.DeletionTimestamp = &metav1.Time{Time: time.Now()}
	l.observePod(late)
	if _, err := l.reconfirm("waiting"); err == nil {
		t.Error("a reservation survived another scheduler's Binding to the same room")
	}
	if !l.forget("waiting", false) || l.forget("late", false) {
		t.Error("a failed bind must free a reservation, and nothing else")
	}
	expect("beside a terminating pod", "too little memory")

	late.Annotations[hami.Allocated] = "a,NVIDIA,-600,0:;"
	l.observePod(late)
	expect("beside a malformed one", "is malformed")
	delete(late.Annotations, hami.Allocated)
	l.observePod(late)
	expect("beside one that was placed by hand", "or missing")
	l.forget("late", true)
	expect("after it", "a,NVIDIA,600")
}

func TestConcurrentReservationsDoNotOverCommit(t *testing.T) {
	for limit, room := range map[string]int32{"1M": 4, "1200": 3} {
		l := ledgerOf(twoCards)
		l.observeQuota(quotaOf("gpumem", limit))
		var reserved atomic.Int32
		var all sync.WaitGroup
		for i := range 100 {
			all.Go(func() {
				if strings.HasSuffix(reserve(l, podOf(fmt.Sprint(i), "gpumem=400")), ";") {
					reserved.Add(1)
				}
			})
		}
		if all.Wait(); reserved.Load() != room {
			t.Errorf("%d pods got room for %d", reserved.Load(), room)
		}
	}
}

func TestACordonedCardTakesNoNewPod(t *testing.T) {
	l := ledgerOf(twoCards)
	expectReservation(t, l, podOf("waiting", "gpumem=1"), "a,NVIDIA")
	l.observeNode(nodeOf("node", hami.NodeCards, twoCards, hami.NodeCordon, " a , "))
	if _, err := l.reconfirm("waiting"); err == nil {
		t.Error("a reservation survived the cordon of its card")
	}
	expectReservation(t, l, podOf("packed", "gpumem=1 @hami.io/gpu-scheduler-policy=binpack"), "b,NVIDIA")
	expectReservation(t, l, podOf("both", "gpu=2 gpumem=1"), "a cordoned card")
	if !l.observeNode(nodeOf("node", hami.NodeCards, twoCards)) {
		t.Error("lifting a cordon did not count as a change")
	}
	expectReservation(t, l, podOf("both", "gpu=2 gpumem=1"), "a,NVIDIA")
}

func TestTheNodePolicyYieldsToThePodsPreferences(t *testing.T) {
	l, nodes := ledgerOf(oneCard), []string{"node", "idle", "half"}
	l.observeNode(nodeOf("idle", hami.NodeCards, oneCard))
	l.observeNode(nodeOf("half", hami.NodeCards, oneCard))
	l.observePod(boundPod("large", "node", "a,NVIDIA,900,90:;"))
	l.observePod(boundPod("small", "half", "a,NVIDIA,1,0:;"))
	prefer := func(names ...string) corev1.PodSpec {
		return corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
			Weight: 1, Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "name", Operator: "In", Values: names}}},
		}}}}}
	}
	apart := corev1.PodSpec{TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{WhenUnsatisfiable: corev1.ScheduleAnyway}}}
	for _, c := range []struct {
		name, annotation string
		spec             corev1.PodSpec
		// best is the node with the full score, or empty if no node has any.
		best string
	}{
		{"no preference", "", corev1.PodSpec{}, "node"},
		{"spread", "@hami.io/node-scheduler-policy=spread", corev1.PodSpec{}, "idle"},
		{"one preferred node", "", prefer("idle"), ""},
		{"two preferred nodes", "", prefer("idle", "half"), "half"},
		{"a preferred node that does not fit", "", prefer("gone"), "node"},
		{"a spread constraint", "", apart, ""},
		{"a spread constraint and an explicit policy", "@hami.io/node-scheduler-policy=binpack", apart, "node"},
	} {
		pod := podOf("pod", "gpumem=1 "+c.annotation)
		c.spec.Containers = pod.Spec.Containers
		pod.Spec = c.spec
		request, err := ParseRequest(pod)
		if err != nil {
			t.Fatal(err)
		}
		scores := l.Scores(request, nodes, 100)
		if slices.ContainsFunc(nodes, func(node string) bool {
			return (scores[node] == 100) != (node == c.best) || c.best == "" && scores[node] > 0
		}) {
			t.Errorf("%s: the scores are %v, want %q to be best", c.name, scores, c.best)
		}
	}
}

func boundPod(name, node, allocation string) *corev1.Pod {
	pod := podOf(name, "gpu=1 @"+hami.Allocated+"="+strings.TrimSuffix(allocation, ";"))
	pod.Spec.NodeName, pod.Labels, pod.Status.Phase = node, hami.Labels(node), corev1.PodPending
	return pod
}
