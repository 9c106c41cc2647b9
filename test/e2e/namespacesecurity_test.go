package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const (
	uidRangeKey = "openshift.io/sa.scc.uid-range"
	mcsKey      = "openshift.io/sa.scc.mcs"
)

func createNamespace(t *testing.T, client kubernetes.Interface, name string, annotations map[string]string) {
	t.Helper()
	_, err := client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations}}, metav1.CreateOptions{})
	harness.Must(t, err)
}

// awaitUIDRanges waits until every namespace has a range, and returns their annotations.
func awaitUIDRanges(t *testing.T, client kubernetes.Interface) map[string]map[string]string {
	t.Helper()
	annotations := map[string]map[string]string{}
	harness.Eventually(t, "every namespace to have a range", func() error {
		namespaces, err := client.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})
		for _, namespace := range namespaces.Items {
			if annotations[namespace.Name] = namespace.Annotations; namespace.Annotations[uidRangeKey] == "" {
				return fmt.Errorf("%s has none", namespace.Name)
			}
		}
		return err
	})
	return annotations
}

func TestUIDRangesStayDisjointWhenTheAllocatorIsKilled(t *testing.T) {
	t.Parallel()
	api := harness.Run(t, "api")
	client := api.Client()
	var rivals []*rival
	for range 2 {
		rivals = append(rivals, startRival(t, api, "namespaceSecurity: {leaderElection: {resourceName: shared, leaseDuration: 3s, renewDeadline: 2s, retryPeriod: 200ms}}", "namespace-security"))
	}
	for round := range 3 {
		leader := awaitLeader(t, rivals, "namespace-security")
		for i := range 60 {
			if createNamespace(t, client, fmt.Sprintf("team-%d-%d", round, i), nil); i == 30 {
				leader.Kill()
			}
		}
		awaitUIDRanges(t, client)
		leader.Start(leader.args...)
	}
	owners := map[string]string{}
	for name, annotations := range awaitUIDRanges(t, client) {
		for _, value := range []string{annotations[uidRangeKey], annotations[mcsKey]} {
			if other, taken := owners[value]; taken {
				t.Errorf("%s and %s both have %q", name, other, value)
			}
			owners[value] = name
		}
	}
}

func TestNamespaceSecurity(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	m.StartReady("--config", m.Write("master.yaml", "without: [scheduler]"))
	client := m.Client()
	createNamespace(t, client, "misaligned", map[string]string{uidRangeKey: "1050-1149"})
	createNamespace(t, client, "malformed", map[string]string{uidRangeKey: "plenty"})
	// Eight blocks: two are taken, and the four namespaces of every cluster get the next.
	m.Write("master.yaml", "without: [scheduler]\nwith: [namespace-security]\nnamespaceSecurity: {uidRange: 1000-1799/100, reuseAfter: 1s}")
	reload(t, m, "Reloaded")
	m.AwaitState("namespace-security", supervisor.Running)
	awaitUIDRanges(t, client)
	createNamespace(t, client, "seventh", map[string]string{mcsKey: "s0:c900,c899"})
	createNamespace(t, client, "eighth", nil)
	got := awaitUIDRanges(t, client)
	for _, c := range [][3]string{
		{"misaligned", uidRangeKey, "1050-1149"}, {"misaligned", mcsKey, ""}, {"malformed", uidRangeKey, "plenty"},
		{"seventh", uidRangeKey, "1600/100"}, {"seventh", mcsKey, "s0:c900,c899"},
		{"eighth", "openshift.io/sa.scc.supplemental-groups", "1700/100"}, {"eighth", mcsKey, "s0:c8,c7"},
	} {
		if value := got[c[0]][c[1]]; value != c[2] {
			t.Errorf("%s has %s: %q, want %q", c[0], c[1], value, c[2])
		}
	}

	createNamespace(t, client, "ninth", nil)
	harness.Eventually(t, "the events", func() error {
		events := m.CLI("kubectl", "get", "events")
		return harness.Unless(strings.Contains(events, "MalformedUIDRange") && strings.Contains(events, "UIDPoolExhausted"), "%s", events)
	})
	m.CLI("kubectl", "delete", "namespace", "seventh")
	if reused := awaitUIDRanges(t, client)["ninth"][uidRangeKey]; reused != "1600/100" {
		t.Errorf("after a deletion, the waiting namespace got %s", reused)
	}

	m.CLI("kubectl", "apply", "-f", filepath.Join(harness.Root(), "examples", "uid-range-policy.yaml"))
	m.CLI("kubectl", "label", "namespace", "eighth", "master/uid-range=enforce")
	admit := func(namespace string, user *int64) (*corev1.PodSecurityContext, error) {
		pod := harness.Pod("tried")
		pod.Namespace = namespace
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{RunAsUser: user}
		admitted, err := client.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return admitted.Spec.SecurityContext, err
	}
	harness.Eventually(t, "the policy to apply the range", func() error {
		applied, err := admit("eighth", ptr.To[int64](1799))
		return harness.Unless(err == nil && ptr.Deref(applied.RunAsUser, 0) == 1700 && applied.SELinuxOptions.Level == "s0:c8,c7", "%v, %v", applied, err)
	})
	harness.Eventually(t, "the policy to refuse another's UID", func() error {
		_, err := admit("eighth", ptr.To[int64](1800))
		return harness.Unless(err != nil && strings.Contains(err.Error(), "1700/100"), "%v", err)
	})
	if untouched, err := admit("default", nil); err != nil || untouched.RunAsUser != nil {
		t.Errorf("in a namespace that has not opted in: %v, %v", untouched, err)
	}

	admitGroups := func(groups ...int64) (*corev1.PodSecurityContext, error) {
		pod := harness.Pod("tried")
		pod.Namespace, pod.Spec.SecurityContext = "eighth", &corev1.PodSecurityContext{SupplementalGroups: groups}
		admitted, err := client.CoreV1().Pods(pod.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return admitted.Spec.SecurityContext, err
	}
	for _, c := range []struct {
		annotation      string
		fsGroup         int64
		inside, outside []int64
	}{
		{"=5000/10,6000-6009", 5000, []int64{5009, 6000, 6009}, []int64{1700, 5010, 6010}},
		{"-", 1700, []int64{1799}, []int64{1800, 5000}},
	} {
		m.CLI("kubectl", "annotate", "--overwrite", "namespace", "eighth", "openshift.io/sa.scc.supplemental-groups"+c.annotation)
		harness.Eventually(t, "the policy to apply the groups", func() error {
			applied, err := admitGroups(c.inside...)
			return harness.Unless(err == nil && ptr.Deref(applied.FSGroup, 0) == c.fsGroup, "%v, %v", applied, err)
		})
		for _, group := range c.outside {
			if _, err := admitGroups(group); err == nil || !strings.Contains(err.Error(), "the groups of this namespace") {
				t.Errorf("the group %d, under the annotation %s: %v", group, c.annotation, err)
			}
		}
	}
}
