package draft

import (
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// apply runs the default applier, and returns the annotations that it left for the Binding.
func apply(t *testing.T, client *fake.Clientset, annotatesBinding bool, original, draft *corev1.Pod) (map[string]string, *fwk.Status) {
	state := framework.NewCycleState()
	applier := &Applier{Client: client, AnnotatesBinding: func(*corev1.Pod) bool { return annotatesBinding }}
	status := applier.ApplyEdits(t.Context(), state, original, draft, "node")
	return BindingAnnotations(state), status
}

func expectStored(t *testing.T, client *fake.Clientset, want *corev1.Pod) {
	t.Helper()
	got, err := client.CoreV1().Pods(want.Namespace).Get(t.Context(), want.Name, metav1.GetOptions{})
	if err != nil || !equality.Semantic.DeepEqual(got, want) {
		t.Errorf("the stored pod is %v (error %v), want %v", got, err, want)
	}
}

func TestNewAnnotationsGoWithTheBinding(t *testing.T) {
	old, added := annotate("old", "1"), annotate("new", "1")
	for _, c := range []struct {
		name             string
		annotatesBinding bool
		draft, stored    *corev1.Pod
		binding          map[string]string
		patches          int
	}{
		{"a new annotation", true, newPod(old, added), newPod(old), map[string]string{"new": "1"}, 0},
		{"a new annotation and a label", true, newPod(old, added, label("a", "1")), newPod(old, label("a", "1")), map[string]string{"new": "1"}, 1},
		{"a changed annotation", true, newPod(annotate("old", "2")), newPod(annotate("old", "2")), nil, 1},
		{"a removed annotation", true, newPod(), newPod(), nil, 1},
		{"a binder that sends no annotations", false, newPod(old, added), newPod(old, added), nil, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			client := fake.NewSimpleClientset(newPod(old))
			binding, status := apply(t, client, c.annotatesBinding, newPod(old), c.draft)
			if !status.IsSuccess() || !maps.Equal(binding, c.binding) || len(client.Actions()) != c.patches {
				t.Errorf("the status is %v, with %d patches and %v for the Binding; want %d and %v", status, len(client.Actions()), binding, c.patches, c.binding)
			}
			expectStored(t, client, c.stored)
		})
	}
}

func TestAnInvalidAnnotationIsNeverSent(t *testing.T) {
	client := fake.NewSimpleClientset(newPod())
	binding, status := apply(t, client, true, newPod(), newPod(annotate("not a key", "1"), label("a", "1")))
	if !strings.Contains(status.Message(), "not a key") || len(binding) > 0 || len(client.Actions()) > 0 {
		t.Errorf("the status is %v, with the requests %v and %v for the Binding", status, client.Actions(), binding)
	}
}

// The fake client applies a JSON Patch with the same library as the API server.
func TestThePatchGuardsOnlyWhatItChanges(t *testing.T) {
	clearTolerations := func(pod *corev1.Pod) { pod.Spec.Tolerations = nil }
	for _, c := range []struct {
		name string
		// theirs are written by someone else after the scheduler has read the pod.
		ours, theirs []edit
		refused      bool
	}{
		{"a key that needs escaping", []edit{label("example.com/a~b", "1")}, nil, false},
		{"two keys of a new map", []edit{annotate("a", "1"), annotate("b", "2")}, nil, false},
		{"two items of a new list", []edit{finalize("a"), finalize("b")}, nil, false},
		{"a removed key", []edit{unlabel("app")}, nil, false},
		{"a removed list", []edit{clearTolerations}, nil, false},
		{"a write to the status", []edit{image("v2")}, []edit{nominate}, false},
		{"a write to another key", []edit{label("a", "1")}, []edit{label("b", "2")}, false},
		{"an append to the same list", []edit{tolerate("ours")}, []edit{tolerate("theirs")}, false},

		{"a replaced pod", []edit{label("a", "1")}, []edit{func(pod *corev1.Pod) { pod.UID = "other" }}, true},
		{"the same key added", []edit{label("a", "1")}, []edit{label("a", "2")}, true},
		{"the same field changed", []edit{label("a", "1"), image("v2")}, []edit{image("v3")}, true},
		{"a change to the key that we remove", []edit{unlabel("app")}, []edit{label("app", "db")}, true},
		{"an append to the list that we remove", []edit{clearTolerations}, []edit{tolerate("theirs")}, true},
		{"the same map created", []edit{annotate("a", "1")}, []edit{annotate("b", "2")}, true},
		{"the same list created", []edit{finalize("ours")}, []edit{finalize("theirs")}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			client := fake.NewSimpleClientset(newPod(c.theirs...))
			if _, status := apply(t, client, false, newPod(), newPod(c.ours...)); status.IsSuccess() == c.refused {
				t.Errorf("the status is %v, want a refusal: %t", status, c.refused)
			}
			if c.refused {
				expectStored(t, client, newPod(c.theirs...))
			} else {
				expectStored(t, client, newPod(slices.Concat(c.theirs, c.ours)...))
			}
		})
	}
}

func TestFailedPatches(t *testing.T) {
	unavailable := apierrors.NewServiceUnavailable("busy")
	failedTest := apierrors.NewGenericServerResponse(http.StatusUnprocessableEntity, "", schema.GroupResource{}, "", "test failed", 0, false)
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "web", field.ErrorList{field.Forbidden(field.NewPath("spec"), "immutable")})
	draft := newPod(tolerate("a"), tolerate("b"))
	for _, c := range []struct {
		name string
		// The first patches fail with err. If written is set, they take effect all the same.
		failures int
		err      error
		written  bool

		patches int
		// message begins the error. It is empty for a success.
		message string
		stored  *corev1.Pod
	}{
		{"a transient error is retried", 2, unavailable, false, 3, "", draft},
		{"the retries end", 100, unavailable, false, patchBackoff.Steps, "busy", newPod()},
		{"a lost response does not append twice", 1, io.EOF, true, 2, "testing value /spec/tolerations failed", draft},
		{"a failed test is explained", 1, failedTest, false, 1, "the pod was changed or replaced", newPod()},
		{"an invalid edit is reported as it is", 1, invalid, false, 1, invalid.Error(), newPod()},
	} {
		t.Run(c.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, patches := fake.NewSimpleClientset(newPod()), 0
				client.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
					if patches++; patches > c.failures {
						return false, nil, nil
					}
					if c.written {
						if _, _, err := clienttesting.ObjectReaction(client.Tracker())(action); err != nil {
							t.Error(err)
						}
					}
					return true, nil, c.err
				})
				_, status := apply(t, client, false, newPod(), draft)
				if status.IsSuccess() != (c.message == "") || !strings.HasPrefix(status.Message(), c.message) || patches != c.patches {
					t.Errorf("the status is %v after %d patches, want %q after %d", status, patches, c.message, c.patches)
				}
				expectStored(t, client, c.stored)
			})
		})
	}
}
