package rebalancer

import (
	"fmt"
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
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"

	"github.com/master/master/internal/components/rebalancer/policy"
	"github.com/master/master/internal/scheduling/gpu/hami"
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
	// serverErrors are the messages of the 500s that answer evictions, by pod.
	serverErrors map[string]string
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
	pod, response := path.Base(path.Dir(request.URL.Path)), httptest.NewRecorder()
	b.evictions = append(b.evictions, pod)
	if b.answerLost {
		return nil, io.ErrUnexpectedEOF
	}
	if message, fails := b.serverErrors[pod]; fails {
		response.Header().Set("Content-Type", "application/json")
		response.WriteHeader(http.StatusInternalServerError)
		fmt.Fprintf(response, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": 500, "message": %q}`, message)
	}
	return response.Result(), nil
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

// skipErrorBackoffs moves on to when failed evictions are tried again.
func (b *bench) skipErrorBackoffs() {
	for owner, pause := range b.moves.errorBackoffs {
		b.moves.errorBackoffs[owner] = backoff{pause.length, time.Now()}
	}
	b.nextRetry = time.Now()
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

func wantsGPU(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{hami.ResourceCards: resource.MustParse("1")}
}

var (
	replica   = ownedBy("apps/v1", "ReplicaSet")
	evictable = annotated(policy.EvictAnnotation)
	unwilling = annotated("descheduler.alpha.kubernetes.io/prefer-no-eviction")
)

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
	b.expect("", "NotRebalanced", "NotRebalanced")
	b.skipErrorBackoffs()
	b.expect("web-1", "NotRebalanced")

	b.must(b.pods.Delete(first))
	b.expect("", "Rebalancing")
	b.must(b.pods.Add(readyPod("web-3", "b", replica)))
	b.expect("", "Rebalanced", "NotRebalanced")
}

func TestAPodThatCannotBeEvictedBlocksNoOther(t *testing.T) {
	for name, contended := range map[string]podOption{"CPUs": cpus("3"), "GPUs": wantsGPU} {
		begin := func(t *testing.T, message string) *bench {
			b := newBench(t, readyPod("stuck", "a", evictable, contended), readyPod("web-1", "a", replica, contended))
			b.serverErrors = map[string]string{"stuck": message}
			return b
		}
		t.Run("two budgets and the target's "+name, func(t *testing.T) {
			b := begin(t, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.")
			b.expect("stuck web-1", "NotRebalanced", "Rebalancing")
		})
		t.Run("a failing webhook and the target's "+name, func(t *testing.T) {
			b := begin(t, "failed calling webhook")
			b.expect("stuck", "NotRebalanced", "NotRebalanced")
			b.age(2 * retryDelay)
			b.expect("web-1", "NotRebalanced", "Rebalancing")
		})
	}
}

func TestAFailingEvictionIsRetriedLessOften(t *testing.T) {
	b := newBench(t, readyPod("web-1", "a", replica))
	b.serverErrors = map[string]string{"web-1": "failed calling webhook"}
	for _, want := range []time.Duration{initialErrorBackoff, 2 * initialErrorBackoff} {
		b.expect("web-1", "NotRebalanced")
		b.age(2 * retryDelay)
		b.expect("", "NotRebalanced")
		if got := b.moves.errorBackoffs["web"].length; got != want {
			t.Fatalf("the owner backs off for %s, want %s", got, want)
		}
		b.skipErrorBackoffs()
	}
	b.serverErrors = nil
	b.expect("web-1", "Rebalancing")
}

func TestAGPUPodKeepsItsQuotaFromAWaitingPod(t *testing.T) {
	waiting := testPod("waiting", "", wantsGPU)
	begin := func(quota bool, pods ...*corev1.Pod) *bench {
		b := newBench(t, append(pods, readyPod("web-1", "a", replica, wantsGPU))...)
		b.sharedGPU, b.mayHaveGPUQuota = true, func(namespace string) bool { return quota && namespace == waiting.Namespace }
		return b
	}
	b := begin(true, waiting)
	b.expect("", "NotRebalanced")
	b.must(b.pods.Delete(waiting))
	b.nextRetry = time.Now()
	b.expect("web-1", "Rebalancing")

	begin(false, waiting).expect("web-1", "Rebalancing")
	stranger := testPod("stranger", "", wantsGPU, func(pod *corev1.Pod) { pod.Namespace = "other" })
	begin(true, stranger, testPod("plain", "")).expect("web-1", "Rebalancing")
}

func TestOwnerlessPodsThatShareAGenerateName(t *testing.T) {
	generated := func(pod *corev1.Pod) { pod.GenerateName = "task-" }
	first := readyPod("task-1", "a", evictable, generated)
	b := newBench(t, first, readyPod("task-2", "a", evictable, generated), testPod("task-unready", "b", generated))
	b.expect("task-1", "Rebalancing")
	b.must(b.pods.Delete(first))
	b.age(2 * moveTimeout)
	b.expect("task-2", "RebalanceCancelled", "Rebalancing")
}

func TestAMoveHelpsIfTheReplacementIsProtected(t *testing.T) {
	for want, options := range map[string][]podOption{"Rebalanced": {replica, unwilling}, "RebalanceFailed": {replica}} {
		pod := readyPod("web-1", "a", options...)
		b := newBench(t, pod)
		b.arrive(testNode("a", tainted))
		b.arrive(testNode("c"))
		b.expect("web-1", "Rebalancing")
		b.must(b.pods.Delete(pod))
		b.must(b.pods.Add(readyPod("web-2", "c", options...)))
		b.expect("", want, "NotRebalanced")
	}
}

func TestPreferNoEviction(t *testing.T) {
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
