package gpu

import (
	"fmt"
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
)

// podOf builds a pod from containers separated by ";". Each is a list of "init",
// "sidecar", RESOURCE=AMOUNT and @ANNOTATION=VALUE.
func podOf(name, text string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Annotations: map[string]string{}}}
	for words := range strings.SplitSeq(text, ";") {
		container, list := corev1.Container{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{}}}, &pod.Spec.Containers
		for word := range strings.FieldsSeq(words) {
			switch key, value, _ := strings.Cut(word, "="); {
			case key == "sidecar":
				container.RestartPolicy, list = new(corev1.ContainerRestartPolicyAlways), &pod.Spec.InitContainers
			case key == "init":
				list = &pod.Spec.InitContainers
			case key[0] == '@':
				pod.Annotations[key[1:]] = value
			default:
				container.Resources.Limits[corev1.ResourceName("nvidia.com/"+key)] = resource.MustParse(value)
			}
		}
		*list = append(*list, container)
	}
	return pod
}

func reserve(l *ledger, pod *corev1.Pod) string {
	request, err := ParseRequest(pod)
	if err == nil {
		err = l.Reserve(request, pod, "node")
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
		{oneCard, []string{"gpu=1 @hami.io/gpu-scheduler-policy=tight"}, `binpack or spread, not "tight"`},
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
		l, got := newLedger(), ""
		l.observeCards("node", c.cards)
		for i, pod := range c.pods {
			got = reserve(l, podOf(fmt.Sprint(i), pod))
		}
		if !strings.Contains(got, c.want) || strings.HasSuffix(c.want, ";") && got != c.want {
			t.Errorf("%q on %s: got %q, want %q", c.pods, c.cards, got, c.want)
		}
	}
}

func TestBoundPodsHoldTheirCardsUntilTheyEnd(t *testing.T) {
	l := newLedger()
	l.observeCards("node", oneCard)
	expect := func(name, want string) {
		t.Helper()
		if got := reserve(l, podOf(name, "gpumem=600")); !strings.Contains(got, want) {
			t.Fatalf("%s: got %q, want %q", name, got, want)
		}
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
	l := newLedger()
	l.observeCards("node", twoCards)
	var reserved atomic.Int32
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			if strings.HasSuffix(reserve(l, podOf(fmt.Sprint(i), "gpumem=400")), ";") {
				reserved.Add(1)
			}
		})
	}
	if all.Wait(); reserved.Load() != 4 {
		t.Errorf("%d pods got room for 4", reserved.Load())
	}
}
