package gpu

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/master/master/internal/scheduling/gpu/hami"
)

func quotaOf(key, limit string) *corev1.ResourceQuota {
	return &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: key},
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceName("limits.nvidia.com/" + key): resource.MustParse(limit)}},
	}
}

func TestWhatAQuotaCounts(t *testing.T) {
	const largeAndSmall = "a,3,4000,100,T4,0,true:b,3,1000,100,T4,0,true:"
	for _, c := range []struct{ cards, key, limit, pod, want string }{
		{twoCards, "gpumem", "600", "gpu=2 gpumem=300", "a,NVIDIA"},
		{twoCards, "gpumem", "599", "gpu=2 gpumem=300", "ResourceQuota gpumem: requested limits.nvidia.com/gpumem=600, used 0, limited to 599"},
		{twoCards, "gpumem", "999", "gpu=1", "gpumem=1000"},
		{twoCards, "gpumem", "499", "gpumem-percentage=50", "gpumem=500"},
		{twoCards, "gpumem", "0", "gpumem=1", "limited to 0"},
		{twoCards, "gpumem", "100Ei", "gpu=1", "a,NVIDIA"},
		{twoCards, "gpumem", "500", "init gpumem=500; gpumem=400", "a,NVIDIA"},
		{twoCards, "gpucores", "99", "gpu=1", "gpucores=100"},
		{twoCards, "gpucores", "50", "gpumem=1 gpucores=30; gpumem=1 gpucores=30", "gpucores=60"},
		{twoCards, "gpucores", "0", "gpumem=1", "a,NVIDIA"},
		{twoCards, "gpu", "1", "gpu=2 gpumem=1", "gpu=2"},
		{largeAndSmall, "gpumem", "1000", "gpumem-percentage=50", "b,NVIDIA,500"},
		{largeAndSmall, "gpumem", "499", "gpumem-percentage=50", "gpumem=500"},
	} {
		l := ledgerOf(c.cards)
		l.observeQuota(quotaOf(c.key, c.limit))
		expectReservation(t, l, podOf(c.pod+" under "+c.limit, c.pod), c.want)
	}
}

func TestAQuotaFollowsItsPods(t *testing.T) {
	l := newLedger()
	l.observeNode(nodeOf("node", hami.NodeCards, twoCards))
	expectReservation(t, l, podOf("early", "gpumem=1"), "have not been read yet")
	l.markQuotasRead()

	// A new leader may see a pod before its quota, or after it.
	l.observePod(boundPod("before", "elsewhere", "x,NVIDIA,200,0:;"))
	l.observeQuota(quotaOf("gpumem", "600"))
	l.observePod(boundPod("after", "elsewhere", "x,NVIDIA,200,0:;"))
	l.observePod(boundPod("after", "elsewhere", "x,NVIDIA,200,0:;"))
	expectReservation(t, l, podOf("too large", "gpumem=201"), "used 400")
	expectReservation(t, l, podOf("waiting", "gpumem=200"), "a,NVIDIA")
	stranger := podOf("stranger", "gpumem=700")
	stranger.Namespace = "other"
	expectReservation(t, l, stranger, "b,NVIDIA")
	if !l.MayHaveQuota("team") || l.MayHaveQuota("other") {
		t.Error("only the namespace team has a quota")
	}

	if l.observeQuota(quotaOf("gpumem", "600")) || !l.observeQuota(quotaOf("gpumem", "500")) {
		t.Error("a change of the quota, and nothing else, must retry the refused pods")
	}
	if _, err := l.reconfirm("waiting"); err == nil {
		t.Error("a reservation survived the lowering of its quota")
	}
	l.forget("waiting", false)
	l.forget("before", true)
	expectReservation(t, l, podOf("next", "gpumem=300"), "a,NVIDIA")

	scoped := quotaOf("gpumem", "500")
	scoped.Spec.ScopeSelector = &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{
		{ScopeName: corev1.ResourceQuotaScopePriorityClass, Operator: corev1.ScopeSelectorOpIn, Values: []string{"batch"}},
	}}
	l.observeQuota(scoped)
	batch := podOf("batch", "gpumem=501")
	batch.Spec.PriorityClassName = "batch"
	expectReservation(t, l, batch, "used 0")
	expectReservation(t, l, podOf("out of scope", "gpumem=501"), "a,NVIDIA")
}
