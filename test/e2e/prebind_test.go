package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	extenderv1 "k8s.io/kube-scheduler/extender/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/master/master/internal/scheduling/draft"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/test/harness"
)

const (
	embedExample = "github.com/master/master/examples/embed"

	fiveEditors = "plugins: {multiPoint: {enabled: [{name: Site}, {name: Room}, {name: Row}, {name: Rack}, {name: Shelf}]}}"
	oneEditor   = "plugins: {multiPoint: {enabled: [{name: Rack}]}}"
	// These follow the example's own profile, in which five plugins annotate.
	editingProfiles = `
  - {schedulerName: none}
  - {schedulerName: one-annotation, ` + oneEditor + `}
  - {schedulerName: one-label, ` + oneEditor + `, pluginConfig: [{name: Rack, args: {label: rack}}]}
  - {schedulerName: five-labels, ` + fiveEditors + `, pluginConfig: [
      {name: Site, args: {label: site}}, {name: Room, args: {label: room}}, {name: Row, args: {label: row}},
      {name: Rack, args: {label: rack}}, {name: Shelf, args: {label: shelf}}]}
  - {schedulerName: mixed, ` + fiveEditors + `, pluginConfig: [{name: Rack, args: {label: rack}}]}
  - {schedulerName: admitted, ` + fiveEditors + `, pluginConfig: [{name: DraftApplier, args: {annotateBinding: false}}]}
  - {schedulerName: previewed, plugins: {multiPoint: {enabled: [{name: Rack}, {name: Preview}]}}}
  - {schedulerName: extended, ` + oneEditor + `}
  - {schedulerName: clash, ` + fiveEditors + `, pluginConfig: [{name: Room, args: {label: place}}, {name: Rack, args: {label: place}}]}
`
)

// awaitPodEvent waits for an event about a pod whose message has every part.
func awaitPodEvent(t *testing.T, client kubernetes.Interface, pod string, parts ...string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("an event of %s that says %q", pod, parts), func() error {
		events, err := client.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=" + pod})
		if err != nil {
			return err
		}
		var messages []string
		for _, event := range events.Items {
			if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(event.Message, part) }) {
				return nil
			}
			messages = append(messages, event.Message)
		}
		return fmt.Errorf("there are %q", messages)
	})
}

func TestEmbeddedPluginsShareOneWrite(t *testing.T) {
	t.Parallel()
	m := harness.New(t)
	example := func(name string) string {
		text, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "embed", name))
		harness.Must(t, err)
		return string(text)
	}
	var audit []string
	for pair := range slices.Chunk(m.AuditArgs(), 2) {
		audit = append(audit, fmt.Sprintf("%q", pair[1]))
	}
	file := m.Write("master.yaml", example("master.yaml")+fmt.Sprintf(
		"securePort: %d\nstatusPort: %d\nsupervisor: {maxBackoff: 250ms}\napiserver: {args: [%s]}\n", m.SecurePort, m.StatusPort, strings.Join(audit, ", ")))
	m.Write("scheduler.yaml", schedulerHeader+"profiles: [{plugins: {multiPoint: {enabled: [{name: Rack}], disabled: [{name: DraftApplier}]}}}]")
	m.Process = harness.Launch(t, exec.Command(harness.Build(t, embedExample), "--config", file, "--data-dir", m.Dir))

	harness.Contains(t, m.AwaitState("scheduler", supervisor.Backoff).LastError, `profile "default-scheduler": Rack edits pods and nothing would apply`)
	m.AwaitState("simulated-nodes", supervisor.Running)
	client := m.Client()
	harness.Eventually(t, "the added component to label the nodes", func() error {
		nodes, err := client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: "example.com/rack"})
		return harness.Unless(err == nil && len(nodes.Items) == 3, "%d are labelled: %v", len(nodes.Items), err)
	})
	m.Write("scheduler.yaml", schedulerHeader+"profiles: [{plugins: {multiPoint: {enabled: [{name: Preview}, {name: DraftApplier}]}}}]")
	m.Await("scheduler", "to refuse two appliers", func(s supervisor.Status) bool { return strings.Contains(s.LastError, "both apply edits") })

	extender := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var args extenderv1.ExtenderBindingArgs
		err := json.NewDecoder(request.Body).Decode(&args)
		if err = errors.Join(err, client.CoreV1().Pods(args.PodNamespace).Bind(request.Context(), draft.Binding(harness.Pod(args.PodName), args.Node, nil), metav1.CreateOptions{})); err != nil {
			t.Error(err)
		}
		_ = json.NewEncoder(w).Encode(extenderv1.ExtenderBindingResult{})
	}))
	defer extender.Close()
	m.Write("scheduler.yaml", example("scheduler.yaml")+editingProfiles+
		`extenders: [{urlPrefix: "`+extender.URL+`", bindVerb: bind, managedResources: [{name: example.com/thing, ignoredByScheduler: true}]}]`)
	m.AwaitReady()
	harness.Deploy(t, client, "warm", 1)

	create := func(profile string) {
		pod := harness.Pod(profile)
		if pod.Spec.SchedulerName = profile; profile == "extended" {
			pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/thing": resource.MustParse("1")}
		}
		harness.CreatePod(t, client, pod)
	}
	create("clash")
	awaitPodEvent(t, client, "clash", `plugins "Room" and "Rack" set metadata.labels.place differently`)

	const bind, patch = "create pods/binding", "patch pods"
	for _, c := range []struct {
		profile             string
		annotations, labels int
		writes              []string
	}{
		{"none", 0, 0, []string{bind}},
		{"one-annotation", 1, 0, []string{bind}},
		{"default-scheduler", 5, 0, []string{bind}},
		{"one-label", 0, 1, []string{patch, bind}},
		{"five-labels", 0, 5, []string{patch, bind}},
		{"mixed", 4, 1, []string{patch, bind}},
		{"admitted", 5, 0, []string{patch, bind}},
		{"previewed", 0, 0, []string{bind}},
		{"extended", 1, 0, []string{patch}},
	} {
		create(c.profile)
		pod := harness.AwaitPods(t, client, c.profile, 1)[0]
		count := func(values map[string]string) int {
			maps.DeleteFunc(values, func(_, value string) bool { return !strings.HasSuffix(value, "-of-"+pod.Spec.NodeName) })
			return len(values)
		}
		if count(pod.Annotations) != c.annotations || count(pod.Labels) != c.labels {
			t.Errorf("%s: annotations %v and labels %v, want %d and %d", c.profile, pod.Annotations, pod.Labels, c.annotations, c.labels)
		}
		var writes []string
		harness.Eventually(t, "the last write in the audit log", func() error {
			writes = nil
			for _, write := range m.AuditedWrites() {
				if write.User == "system:kube-scheduler" && write.Name == pod.Name {
					writes = append(writes, write.Verb+" "+write.Resource)
				}
			}
			return harness.Unless(slices.Contains(writes, c.writes[len(c.writes)-1]), "it has %q", writes)
		})
		if !slices.Equal(writes, c.writes) {
			t.Errorf("%s: the scheduler wrote %q, want %q", c.profile, writes, c.writes)
		}
	}
	awaitPodEvent(t, client, "previewed", "Would have", "example.com/rack")
	t.Run("drafts", func(t *testing.T) { checkDrafts(t, m.In(t)) })
	m.Stop()
}

// editFunc is an editor.
type editFunc func(*corev1.Pod)

func (editFunc) Name() string { return "Edit" }

func (edit editFunc) EditPod(_ context.Context, _ fwk.CycleState, pod *corev1.Pod, _ string) *fwk.Status {
	edit(pod)
	return nil
}

// unavailableAtFirst answers a number of requests as a restarting API server does.
type unavailableAtFirst struct {
	http.RoundTripper
	failures, requests int
}

func (u *unavailableAtFirst) RoundTrip(request *http.Request) (*http.Response, error) {
	if u.requests++; u.requests > u.failures {
		return u.RoundTripper.RoundTrip(request)
	}
	response := httptest.NewRecorder()
	response.WriteHeader(http.StatusServiceUnavailable)
	return response.Result(), nil
}

// checkDrafts runs editors in the test's own process, where it can choose what
// happens between a pod being read and its patch.
func checkDrafts(t *testing.T, m *harness.Master) {
	pods := m.Client().CoreV1().Pods(metav1.NamespaceDefault)
	label := func(key, value string) editFunc {
		return func(pod *corev1.Pod) { metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value) }
	}
	annotate := func(key string) editFunc {
		return func(pod *corev1.Pod) { metav1.SetMetaDataAnnotation(&pod.ObjectMeta, key, "x") }
	}
	finalize := func(name string) editFunc {
		return func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, name) }
	}
	const stale, untouched = "changed or replaced meanwhile", "map[app:a] map[] [] app 2"
	for i, c := range []struct {
		name      string
		editors   []editFunc
		meanwhile editFunc
		replaced  bool
		failures  int
		requests  int
		err, want string
	}{
		{name: "no edit", editors: []editFunc{label("app", "a")}, want: untouched},
		{name: "agreeing editors", editors: []editFunc{label("k", "1"), label("k", "1")}, requests: 1, want: "map[app:a k:1] map[] [] app 2"},
		{name: "every kind of edit", requests: 1, want: "map[] map[a/b:x] [a/1 a/2] new 3", editors: []editFunc{
			finalize("a/1"), finalize("a/2"), annotate("a/b"), func(pod *corev1.Pod) {
				pod.Labels, pod.Spec.Containers[0].Image = nil, "new"
				pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: "k"})
			}}},
		{name: "transient errors", editors: []editFunc{label("k", "1")}, failures: 2, requests: 3, want: "map[app:a k:1] map[] [] app 2"},
		{name: "another key meanwhile", editors: []editFunc{label("k", "1")}, meanwhile: label("j", "2"), requests: 1, want: "map[app:a j:2 k:1] map[] [] app 2"},
		{name: "same key added meanwhile", editors: []editFunc{label("k", "1")}, meanwhile: label("k", "2"), requests: 1, err: stale, want: "map[app:a k:2] map[] [] app 2"},
		{name: "same key changed meanwhile", editors: []editFunc{label("app", "1")}, meanwhile: label("app", "2"), requests: 1, err: stale, want: "map[app:2] map[] [] app 2"},
		{name: "same list begun meanwhile", editors: []editFunc{finalize("a/1")}, meanwhile: finalize("a/2"), requests: 1, err: stale, want: "map[app:a] map[] [a/2] app 2"},
		{name: "replaced meanwhile", editors: []editFunc{label("k", "1")}, replaced: true, requests: 1, err: stale, want: untouched},
		{name: "panic", editors: []editFunc{label("k", "1"), func(*corev1.Pod) { panic("oops") }}, err: `plugin "Edit" panicked: oops`, want: untouched},
		{name: "status", editors: []editFunc{func(pod *corev1.Pod) { pod.Status.Reason = "x" }}, err: "changed status.reason", want: untouched},
		{name: "bad annotation", editors: []editFunc{annotate("no spaces")}, err: `Invalid value: "no spaces"`, want: untouched},
		{name: "immutable field", editors: []editFunc{func(pod *corev1.Pod) { pod.Spec.Hostname = "x" }}, requests: 1, err: "may not change fields", want: untouched},
	} {
		template := harness.Pod("a")
		template.Name, template.Spec.SchedulerName = fmt.Sprint("draft-", i), "nobody"
		pod, err := pods.Create(t.Context(), template, metav1.CreateOptions{})
		harness.Must(t, err)
		if c.meanwhile != nil {
			changed := pod.DeepCopy()
			c.meanwhile(changed)
			_, err = pods.Update(t.Context(), changed, metav1.UpdateOptions{})
		} else if c.replaced {
			harness.Must(t, pods.Delete(t.Context(), pod.Name, metav1.DeleteOptions{}))
			_, err = pods.Create(t.Context(), template, metav1.CreateOptions{})
		}
		harness.Must(t, err)

		config, transport := harness.Config(t, m.AdminKubeconfig()), &unavailableAtFirst{failures: c.failures}
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { transport.RoundTripper = next; return transport })
		pipeline := draft.Pipeline{Applier: &draft.Applier{Client: kubernetes.NewForConfigOrDie(config), AnnotatesBinding: func(*corev1.Pod) bool { return false }}}
		for _, editor := range c.editors {
			pipeline.Editors = append(pipeline.Editors, editor)
		}
		status := pipeline.Run(t.Context(), nil, pod, "node")
		if status.IsSuccess() != (c.err == "") || !strings.Contains(status.Message(), c.err) {
			t.Errorf("%s: the outcome is %q, want %q", c.name, status.Message(), c.err)
		}
		pod, err = pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		harness.Must(t, err)
		got := fmt.Sprintf("%v %v %v %s %d", pod.Labels, pod.Annotations, pod.Finalizers, pod.Spec.Containers[0].Image, len(pod.Spec.Tolerations))
		if got != c.want || transport.requests != c.requests {
			t.Errorf("%s: %d requests left %s, want %d and %s", c.name, transport.requests, got, c.requests, c.want)
		}
	}
}
