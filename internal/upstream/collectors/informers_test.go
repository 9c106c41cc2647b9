package collectors

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
)

func TestInformerNamesAreTakenOver(t *testing.T) {
	const stock = "stock-program"
	// As upstream does for each set of controllers.
	rename := func(name string) (reports func() bool, release func()) {
		var theirs *cache.InformerName
		release, err := RenameInformers(name, func() (_ *cache.InformerName, err error) {
			theirs, err = cache.NewInformerName(stock)
			return theirs, err
		})
		if err != nil {
			t.Fatal(err)
		}
		pods := theirs.WithResource(corev1.SchemeGroupVersion.WithResource("pods"))
		if pods.Name() != name {
			t.Errorf("the informer is named %q, want %q", pods.Name(), name)
		}
		return pods.Reserved, release
	}

	first, releaseFirst := rename(stock)
	group, _ := rename("group")
	if !first() || !group() {
		t.Fatalf("of two sets side by side, these report: %t, %t", first(), group())
	}
	second, releaseSecond := rename(stock)
	if first() {
		t.Error("an attempt still reports beside its successor")
	}
	releaseFirst()
	if !second() {
		t.Error("an attempt that ended late has silenced its successor")
	}
	releaseSecond()
	if second() || !group() {
		t.Errorf("after one of two sets has ended, these report: %t, %t", second(), group())
	}
}
