package rebalancer

import (
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/master/master/internal/components/rebalancer/policy"
)

// bench is a loop whose caches the test fills, and whose steps it takes. Pods begin on
// the node a, and prefer b.
type bench struct {
	*loop
	t                 *testing.T
	pods, replicaSets cache.Store
	events            *record.FakeRecorder
	evictions         []string
	// answerLost makes evictions fail in transit.
	answerLost bool
}

func newBench(t *testing.T, pods ...*corev1.Pod) *bench {
	factory := informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0)
	c, err := newCluster(factory)
	b := &bench{t: t, events: record.NewFakeRecorder(100), pods: c.pods.Informer().GetStore(), replicaSets: factory.Apps().V1().ReplicaSets().Informer().GetStore()}
	b.must(err)
	b.loop = &loop{
		client: kubernetes.NewForConfigOrDie(&rest.Config{Host: "unused.invalid", Transport: b, QPS: -1}), cluster: c,
		arrivals: &arrivals{cluster: c, seen: map[string]*corev1.Node{}, since: map[string]time.Time{}},
		judge:    judge{model: defaultModel(t), policy: policy.Default()}, report: newReport(b.events), moves: newMoves(),
	}
	b.arrive(testNode("a"))
	b.arrive(testNode("b", withSSD))
	b.scale(int32(len(pods)))
	for _, pod := range pods {
		b.must(b.pods.Add(pod))
	}
	return b
}

func (b *bench) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func (b *bench) RoundTrip(request *http.Request) (*http.Response, error) {
	b.evictions = append(b.evictions, path.Base(path.Dir(request.URL.Path)))
	if b.answerLost {
		return nil, io.ErrUnexpectedEOF
	}
	return httptest.NewRecorder().Result(), nil
}

func (b *bench) arrive(node *corev1.Node) {
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	b.must(b.cluster.nodes.Informer().GetStore().Add(node))
	b.arrivals.note(node)
}

func (b *bench) scale(replicas int32) {
	b.must(b.replicaSets.Add(&appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "web"}, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas},
	}))
}

// age makes the moves in progress older.
func (b *bench) age(by time.Duration) {
	for owner, m := range b.moves.underway {
		m.began = m.began.Add(-by)
		b.moves.underway[owner] = m
	}
}

// expect takes a step, and checks its evictions and the reasons of its events.
func (b *bench) expect(evictions string, reasons ...string) {
	b.t.Helper()
	b.evictions = nil
	b.must(b.step(b.t.Context()))
	var events, got []string
	for len(b.events.Events) > 0 {
		event := <-b.events.Events
		events, got = append(events, event), append(got, strings.Fields(event)[1])
	}
	if strings.Join(b.evictions, " ") != evictions || !slices.Equal(got, reasons) {
		b.t.Fatalf("evicted %q with the events %q, want %q and %q", b.evictions, events, evictions, reasons)
	}
}

func readyPod(name, node string, options ...podOption) *corev1.Pod {
	pod := testPod(name, node, append(options, prefersSSD)...)
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	return pod
}

func ownedBy(apiVersion, kind string) podOption {
	return func(pod *corev1.Pod) {
		pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: "web", UID: "web", Controller: new(true)}}
	}
}

func annotated(key string) podOption {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, "true") }
}

var replica = ownedBy("apps/v1", "ReplicaSet")

func TestOverlappingTriggersMoveOnePodOfAnOwner(t *testing.T) {
	first := readyPod("web-1", "a", replica)
	b := newBench(t, first, readyPod("web-2", "a", replica))
	b.Interval = time.Nanosecond
	b.expect("web-1", "Rebalancing")

	// The cache does not show the eviction yet, so only the loop knows of the move.
	b.arrive(testNode("c"))
	b.nextRound, b.nextRetry = time.Now(), time.Now()
	b.expect("")
	b.expect("")

	// A node settles in the very step in which the move ends.
	b.must(b.pods.Delete(first))
	b.must(b.pods.Add(readyPod("web-3", "b", replica)))
	b.arrive(testNode("d"))
	b.expect("web-2", "Rebalanced", "Rebalancing")
}

func TestMoveTimesOut(t *testing.T) {
	first := readyPod("web-1", "a", replica)
	b := newBench(t, first, readyPod("web-2", "a", replica))
	b.expect("web-1", "Rebalancing")
	b.must(b.pods.Delete(first))
	b.must(b.pods.Add(testPod("web-3", "", replica)))
	b.age(moveTimeout - time.Minute)
	b.expect("")
	b.age(2 * time.Minute)
	b.expect("", "RebalanceFailed", "NotRebalanced")
	if got := b.moves.backoffs["web"].length; got != initialBackoff {
		t.Errorf("the owner backs off for %s", got)
	}
}

func TestOwnerGoesAwayMidMove(t *testing.T) {
	t.Run("deleted", func(t *testing.T) {
		pod := readyPod("web-1", "a", replica)
		b := newBench(t, pod)
		b.expect("web-1", "Rebalancing")
		b.must(b.pods.Delete(pod))
		b.expect("")
		b.must(b.replicaSets.Replace(nil, ""))
		b.expect("", "RebalanceCancelled")
	})
	t.Run("scaled down", func(t *testing.T) {
		pod := readyPod("web-1", "a", replica)
		b := newBench(t, pod, readyPod("web-2", "a", replica))
		b.expect("web-1", "Rebalancing")
		b.must(b.pods.Delete(pod))
		b.scale(1)
		b.expect("web-2", "RebalanceCancelled", "Rebalancing")
	})
	t.Run("of a kind that is not watched", func(t *testing.T) {
		pod := readyPod("web-1", "a", ownedBy("batch/v1", "Job"))
		b := newBench(t, pod)
		b.expect("web-1", "Rebalancing")
		b.must(b.pods.Delete(pod))
		b.age(2 * moveTimeout)
		b.expect("", "RebalanceCancelled")
	})
}

func TestOwnerlessPodBacksOff(t *testing.T) {
	b := newBench(t, readyPod("bare", "a", annotated(policy.EvictAnnotation)))
	b.Interval = time.Nanosecond
	b.expect("bare", "Rebalancing")
	// Something creates the pod again, on the same node.
	b.must(b.pods.Update(readyPod("bare", "a", annotated(policy.EvictAnnotation), func(pod *corev1.Pod) { pod.UID = types.UID("again") })))
	b.expect("", "RebalanceFailed", "NotRebalanced")
	b.expect("")
}

func TestEvictionWhoseAnswerIsLost(t *testing.T) {
	first := readyPod("web-1", "a", replica)
	b := newBench(t, first, readyPod("web-2", "a", replica))
	b.answerLost, b.judge.policy.Total = true, new(uint(1))
	b.expect("web-1", "NotRebalanced")
	b.expect("")

	// The pod is still there, so the eviction is tried again and has not used up the limit.
	b.age(2 * retryDelay)
	b.expect("web-1")

	b.must(b.pods.Delete(first))
	b.expect("", "Rebalancing")
	b.must(b.pods.Add(readyPod("web-3", "b", replica)))
	b.expect("", "Rebalanced", "NotRebalanced")
}

func TestPreferNoEviction(t *testing.T) {
	unwilling := annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction")
	b := newBench(t, readyPod("web-1", "a", replica, unwilling))
	b.expect("", "NotRebalanced")

	// When a rule is broken, such a pod goes last.
	b.must(b.pods.Add(readyPod("web-2", "a", replica)))
	b.scale(2)
	b.arrive(testNode("a", tainted))
	b.expect("web-2", "Rebalancing")
	b.must(b.pods.Delete(readyPod("web-2", "a")))
	b.must(b.pods.Add(readyPod("web-3", "b", replica)))
	b.expect("web-1", "Rebalanced", "Rebalancing")
}

func TestEachPodIsJudgedByItsOwnProfile(t *testing.T) {
	scheduledBy := func(name string) *corev1.Pod {
		return readyPod(name, "a", annotated(policy.EvictAnnotation), func(pod *corev1.Pod) { pod.Spec.SchedulerName = name })
	}
	b := newBench(t, scheduledBy("indifferent"), scheduledBy("second"), scheduledBy("unknown"))
	b.judge.model = modelOf(t, writeFile(t, `
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
profiles:
- {schedulerName: indifferent, plugins: {score: {disabled: [{name: NodeAffinity}]}}}
- {schedulerName: second}
`))
	b.expect("second", "NotRebalanced", "Rebalancing")
}
