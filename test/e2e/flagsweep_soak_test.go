//go:build soak

package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/server/v3/embed"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	apioptions "k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	manageroptions "k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
	"github.com/master/master/test/harness"
)

// TestSoakFlagSweep gives every numeric and duration flag of the four programs zero and a
// negative. Each value must be refused beforehand, or leave a process that binds a pod and
// stops cleanly. The accepted values run together, and only a batch that fails is divided.
func TestSoakFlagSweep(t *testing.T) {
	s := newFlagSweep(t)
	for _, number := range []string{"0", "-1"} {
		all := numericFlags(t, number)
		accepted := slices.DeleteFunc(slices.Clone(all), func(value flagValue) bool { return s.validate(value) != nil })
		t.Logf("%s: %d flags, of which %d refuse it and %d accept it: %v", number, len(all), len(all)-len(accepted), len(accepted), accepted)
		if len(accepted) == 0 || len(accepted) == len(all) {
			t.Fatal("the sweep does not tell values apart")
		}
		s.bisect(accepted)
	}
	t.Logf("%d processes were started", s.processes)
}

// batchTimeout is long, because a batch that is only slow would be divided for nothing.
const batchTimeout = 3 * harness.Timeout

type flagValue struct{ component, name, value string }

func (v flagValue) String() string { return v.component + " --" + v.name + "=" + v.value }

// numericFlags returns each flag that takes a number or a duration, with that number.
func numericFlags(t *testing.T, number string) []flagValue {
	etcdGo, etcd := flag.NewFlagSet("", flag.ContinueOnError), pflag.NewFlagSet("", pflag.ContinueOnError)
	embed.NewConfig().AddFlags(etcdGo)
	etcd.AddGoFlagSet(etcdGo)
	manager, err := manageroptions.NewKubeControllerManagerOptions()
	harness.Must(t, err)
	sets := map[string]*pflag.FlagSet{
		"etcd":        etcd,
		"apiserver":   flags.Join(apioptions.NewServerRunOptions().Flags()),
		"controllers": flags.Join(manager.Flags(nil, nil, nil)),
		"scheduler":   flags.Join(*scheduleroptions.NewOptions().Flags),
	}
	var values []flagValue
	for _, component := range slices.Sorted(maps.Keys(sets)) {
		before := len(values)
		sets[component].VisitAll(func(f *pflag.Flag) {
			// This does not use flags.Number, so that a type which that overlooks is still swept.
			switch kind := strings.ToLower(f.Value.Type()); {
			case strings.Contains(kind, "duration"):
				values = append(values, flagValue{component, f.Name, number + "s"})
			case strings.Contains(kind, "int"), strings.Contains(kind, "float"):
				values = append(values, flagValue{component, f.Name, number})
			}
		})
		if len(values) == before {
			t.Fatalf("found no numeric flag of %s", component)
		}
	}
	return values
}

type flagSweep struct {
	t *testing.T
	// scratch has the files, and the keys that validation needs.
	scratch *harness.Master
	// base turns on the features that some of the flags tune.
	base      []flagValue
	processes int
}

func newFlagSweep(t *testing.T) *flagSweep {
	// Upstream logs a line or two for each validation.
	klog.SetLogger(klog.Logger{})
	t.Cleanup(klog.ClearLogger)
	webhook := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	t.Cleanup(webhook.Close)
	m := harness.New(t)
	s := &flagSweep{t: t, scratch: m, base: []flagValue{
		{"apiserver", "audit-policy-file", m.Write("policy", "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, resources: [{resources: [pods]}]}]")},
		{"apiserver", "audit-log-path", m.Path("audit.log")},
		{"apiserver", "audit-log-mode", "batch"},
		{"apiserver", "audit-log-truncate-enabled", "true"},
		{"apiserver", "audit-webhook-truncate-enabled", "true"},
		{"apiserver", "audit-webhook-config-file", m.Write("webhook", `{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: "`+webhook.URL+`"}}]}`)},
	}}
	lock, err := datadir.Dir(m.Dir).Lock()
	harness.Must(t, err)
	t.Cleanup(func() { lock.Release() })
	spec, err := s.resolve(nil)
	harness.Must(t, err)
	harness.Must(t, claim.Provision(spec))
	harness.Must(t, spec.Components.Verify(t.Context()))
	return s
}

// configFile writes a configuration that has the values, and returns its path.
func (s *flagSweep) configFile(values []flagValue) string {
	args := map[string]string{}
	for _, v := range slices.Concat(s.base, values) {
		args[v.component] += fmt.Sprintf("    %s: %q\n", v.name, v.value)
	}
	text := "apiVersion: master/v1\nkind: MasterConfig\npodCIDRs: [10.244.0.0/16]\nsimulatedNodes: {count: 1}\n"
	for component, lines := range args {
		text += component + ":\n  args:\n" + lines
	}
	return s.scratch.Write("master.yaml", text)
}

func (s *flagSweep) resolve(values []flagValue) (*wiring.Spec, error) {
	cfg, err := config.Load(s.configFile(values))
	if err != nil {
		return nil, err
	}
	spec, err := wiring.Resolve(cfg, datadir.Dir(s.scratch.Dir), wiring.Extensions{})
	if err != nil {
		return nil, err
	}
	return spec, spec.ApplyGlobals()
}

// validate does what `master config validate` does, for the components that the values concern.
func (s *flagSweep) validate(values ...flagValue) error {
	spec, err := s.resolve(values)
	if err != nil {
		return err
	}
	return slices.DeleteFunc(spec.Components, func(c components.Component) bool {
		return !slices.ContainsFunc(values, func(v flagValue) bool { return v.component == c.Name })
	}).Verify(s.t.Context())
}

// bisect runs the values, and fails the test with the smallest batches that do not work.
func (s *flagSweep) bisect(values []flagValue) (works bool) {
	if s.validate(values...) != nil {
		return s.runApart(values)
	}
	err := s.run(values)
	if err == nil {
		return true
	}
	s.t.Logf("a batch of %d values failed: %v", len(values), err)
	if half := len(values) / 2; half > 0 {
		if first, second := s.bisect(values[:half]), s.bisect(values[half:]); !first || !second {
			return false
		}
	}
	s.t.Errorf("%v passes validation, but %v", values, err)
	return false
}

// runApart runs values that are each valid, but are refused together.
func (s *flagSweep) runApart(values []flagValue) (works bool) {
	var together, others []flagValue
	for _, value := range values {
		if s.validate(append(slices.DeleteFunc(slices.Clone(together), func(v flagValue) bool { return v.component != value.component }), value)...) == nil {
			together = append(together, value)
		} else {
			others = append(others, value)
		}
	}
	if len(together) == 0 || len(others) == 0 {
		s.t.Fatalf("validation is inconsistent about %v", values)
	}
	first, second := s.bisect(together), s.bisect(others)
	return first && second
}

// run starts a process with the values, has it bind a pod, and stops it.
func (s *flagSweep) run(values []flagValue) error {
	s.processes++
	m := harness.New(s.t)
	m.Start("--config", s.configFile(values))
	defer m.Kill()

	// The pod tolerates everything, because a grace period of zero taints its node.
	pod := harness.Pod("sweep")
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	var pending error
	if err := wait.PollUntilContextTimeout(s.t.Context(), time.Second, batchTimeout, false, func(ctx context.Context) (bool, error) {
		if m.Ended() {
			log := m.Log()
			return false, fmt.Errorf("the process ended:\n%s", log[max(0, len(log)-4000):])
		}
		report, err := control.Client{Dir: datadir.Dir(m.Dir)}.Status(ctx)
		pending = errors.Join(err, harness.Unless(len(report.Components) > 0, "there are no components yet"))
		for _, status := range report.Components {
			if status.State == supervisor.Backoff && status.Restarts > 0 {
				return false, fmt.Errorf("%s keeps failing: %s", status.Name, status.LastError)
			}
			pending = errors.Join(pending, harness.Unless(status.State.Ready(), "%s is %s", status.Name, status.State))
		}
		if pending == nil {
			pending = ensureBound(ctx, m, pod)
		}
		return pending == nil, nil
	}); err != nil {
		return errors.Join(err, pending)
	}
	m.Signal(syscall.SIGTERM)
	code := m.Wait()
	return harness.Unless(code == 0, "the process exited with %d when it was stopped", code)
}

// ensureBound creates the pod if it is missing, and fails until it has a node.
func ensureBound(ctx context.Context, m *harness.Master, pod *corev1.Pod) error {
	pods := m.Client().CoreV1().Pods(pod.Namespace)
	found, err := pods.Get(ctx, pod.Name, metav1.GetOptions{})
	if err != nil {
		found, err = pods.Create(ctx, pod, metav1.CreateOptions{})
	}
	if err != nil {
		return err
	}
	return harness.Unless(found.Spec.NodeName != "", "the pod has no node")
}
