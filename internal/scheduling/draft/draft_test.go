package draft

import (
	"context"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

type edit func(*corev1.Pod)

// newPod returns a pod with one label, one toleration and no annotations, and then edits it.
func newPod(edits ...edit) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: "uid", Labels: map[string]string{"app": "web"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "v1"}}, Tolerations: []corev1.Toleration{{Key: "old"}}},
	}
	for _, apply := range edits {
		apply(pod)
	}
	return pod
}

func label(key, value string) edit {
	return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
}

func unlabel(key string) edit { return func(pod *corev1.Pod) { delete(pod.Labels, key) } }

func annotate(key, value string) edit {
	return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, value) }
}

func tolerate(key string) edit {
	return func(pod *corev1.Pod) {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key})
	}
}

func finalize(name string) edit {
	return func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, name) }
}

func image(name string) edit { return func(pod *corev1.Pod) { pod.Spec.Containers[0].Image = name } }

func nominate(pod *corev1.Pod) { pod.Status.NominatedNodeName = "node" }

// plugin is an editor or an applier.
type plugin struct {
	name   string
	do     edit
	status *fwk.Status
}

func (p plugin) Name() string { return p.name }

func (p plugin) EditPod(_ context.Context, _ fwk.CycleState, draft *corev1.Pod, _ string) *fwk.Status {
	p.do(draft)
	return p.status
}

func (p plugin) ApplyEdits(_ context.Context, _ fwk.CycleState, _, draft *corev1.Pod, _ string) *fwk.Status {
	p.do(draft)
	return p.status
}

// run passes a pod through editors named A, B and so on. It returns the draft
// that reached the applier, if one did.
func run(t *testing.T, edits ...edit) (applied *corev1.Pod, status *fwk.Status) {
	t.Helper()
	pipeline := Pipeline{Applier: plugin{name: "applier", do: func(draft *corev1.Pod) { applied = draft }}}
	for i, do := range edits {
		pipeline.Editors = append(pipeline.Editors, plugin{name: string(rune('A' + i)), do: do})
	}
	pod := newPod()
	status = pipeline.Run(t.Context(), framework.NewCycleState(), pod, "node")
	if !reflect.DeepEqual(pod, newPod()) {
		t.Errorf("the scheduler's own copy of the pod was changed to %v", pod)
	}
	return applied, status
}

func TestCompatibleEditsAreAppliedTogether(t *testing.T) {
	for name, edits := range map[string][]edit{
		"two keys of a map":           {label("a", "1"), label("b", "2")},
		"two keys of a new map":       {annotate("a", "1"), annotate("b", "2")},
		"one key set to one value":    {label("a", "1"), label("a", "1")},
		"two appends to a list":       {tolerate("a"), tolerate("b")},
		"two appends to a new list":   {finalize("a"), finalize("b")},
		"two fields of one list item": {image("v2"), func(pod *corev1.Pod) { pod.Spec.Containers[0].WorkingDir = "/" }},
	} {
		t.Run(name, func(t *testing.T) {
			applied, status := run(t, edits...)
			if want := newPod(edits...); !status.IsSuccess() || !reflect.DeepEqual(applied, want) {
				t.Errorf("the status is %v and the applier got %v, want %v", status, applied, want)
			}
		})
	}
}

func TestAnUnchangedDraftIsNotApplied(t *testing.T) {
	for name, edits := range map[string][]edit{
		"no editors":            nil,
		"a value that it has":   {label("app", "web")},
		"an empty map for none": {func(pod *corev1.Pod) { pod.Annotations = map[string]string{} }},
	} {
		t.Run(name, func(t *testing.T) {
			if applied, status := run(t, edits...); !status.IsSuccess() || applied != nil {
				t.Errorf("the status is %v and the applier got %v, want success and no call", status, applied)
			}
		})
	}
}

func TestRefusedEdits(t *testing.T) {
	for _, c := range []struct {
		name  string
		edits []edit
		want  string
	}{
		{"one key set to two values", []edit{label("a", "1"), label("b", "1"), label("a", "2")}, `plugins "A" and "C" set metadata.labels.a differently`},
		{"a key set and removed", []edit{label("a", "1"), unlabel("a")}, `plugins "A" and "B" set metadata.labels.a differently`},
		{"a key removed and restored", []edit{unlabel("app"), label("app", "web")}, `plugins "A" and "B" set metadata.labels.app differently`},
		{"one field of a list item", []edit{image("v2"), image("v3")}, `plugins "A" and "B" set spec.containers.0.image differently`},
		{"the status", []edit{label("a", "1"), nominate}, `plugin "B" changed status.nominatedNodeName`},
	} {
		t.Run(c.name, func(t *testing.T) {
			applied, status := run(t, c.edits...)
			if status.Code() != fwk.Error || !strings.Contains(status.Message(), c.want) || applied != nil {
				t.Errorf("the status is %v and the applier got %v, want the error %q and no call", status, applied, c.want)
			}
		})
	}
}

func TestPluginOutcomes(t *testing.T) {
	nothing := func(*corev1.Pod) {}
	for _, c := range []struct {
		name            string
		plugin          plugin
		code            fwk.Code
		message, blamed string
	}{
		{"skip", plugin{"P", nothing, fwk.NewStatus(fwk.Skip)}, fwk.Success, "", ""},
		{"rejection", plugin{"P", nothing, fwk.NewStatus(fwk.Unschedulable, "full")}, fwk.Unschedulable, "full", "P"},
		{"error", plugin{"P", nothing, fwk.NewStatus(fwk.Error, "broken")}, fwk.Error, `running plugin "P": broken`, ""},
		{"wait", plugin{"P", nothing, fwk.NewStatus(fwk.Wait, "later")}, fwk.Error, `running plugin "P": later`, ""},
		{"panic", plugin{"P", func(*corev1.Pod) { panic("oops") }, nil}, fwk.Error, `plugin "P" panicked: oops`, ""},
	} {
		for _, role := range []string{"editor", "applier"} {
			t.Run(role+" "+c.name, func(t *testing.T) {
				applied := false
				pipeline := Pipeline{Applier: plugin{name: "applier", do: func(*corev1.Pod) { applied = true }}}
				pipeline.Editors = append(pipeline.Editors, plugin{name: "first", do: label("a", "1")})
				if role == "editor" {
					pipeline.Editors = append(pipeline.Editors, c.plugin)
				} else {
					pipeline.Applier = c.plugin
				}
				// The zero logger discards the stack of the panic.
				status := pipeline.Run(klog.NewContext(t.Context(), klog.Logger{}), framework.NewCycleState(), newPod(), "node")
				if status.Code() != c.code || status.Message() != c.message || status != nil && status.Plugin() != c.blamed {
					t.Errorf("the status is %v, want %v %q from plugin %q", status, c.code, c.message, c.blamed)
				}
				if role == "editor" && applied != (c.code == fwk.Success) {
					t.Errorf("the edits were applied: %t", applied)
				}
			})
		}
	}
}
