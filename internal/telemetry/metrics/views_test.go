package metrics

import (
	"slices"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/master/master/internal/supervisor"
)

func TestEachFamilyFindsItsView(t *testing.T) {
	m := New(func() (all []Component) {
		for _, name := range []string{"scheduler", "controllers-batch", "gpu", "gpu-extender"} {
			all = append(all, Component{Status: supervisor.Status{Name: name, State: supervisor.Running}})
		}
		return all
	})
	kubernetes, others := legacyregistry.Registerer(), prometheus.DefaultRegisterer
	for _, c := range []struct {
		registry prometheus.Registerer
		family   string
		want     []string
	}{
		{kubernetes, "new_in_the_next_kubernetes", []string{ProcessView}},
		{kubernetes, "scheduler_new", []string{"scheduler"}},
		{kubernetes, "job_controller_new", []string{"controllers-batch"}},
		{others, "an_embedders_own", []string{ProcessView}},
		{others, "master_gpu_extender_binds", []string{"gpu-extender"}},
		// These are compiled in, and do not run.
		{others, "etcd_server_new", nil},
		{kubernetes, "apiserver_new", nil},
	} {
		gauge := prometheus.NewGauge(prometheus.GaugeOpts{Name: c.family})
		c.registry.MustRegister(gauge)
		got := slices.DeleteFunc(m.Views(), func(view string) bool { return !has(t, m.Gatherer(view), c.family) })
		if whole := has(t, m.Gatherer(), c.family); !slices.Equal(got, c.want) || whole != (c.want != nil) {
			t.Errorf("%s is in %v (in the whole: %t), want %v", c.family, got, whole, c.want)
		}
		c.registry.Unregister(gauge)
	}
}

func has(t *testing.T, gatherer prometheus.Gatherer, name string) bool {
	families, err := gatherer.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == name {
			return true
		}
	}
	return false
}
