package metrics

import (
	"context"
	"maps"
	"strings"
	"testing"

	dto "github.com/prometheus/client_model/go"
	clientmetrics "k8s.io/client-go/tools/metrics"

	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
)

func running(names string) *Metrics {
	return New(func() (all []Component) {
		for name := range strings.FieldsSeq(names) {
			all = append(all, Component{Status: supervisor.Status{Name: name, State: supervisor.Running}})
		}
		return all
	})
}

// stockViewsOf describes the one series of a family in each view that has it.
func stockViewsOf[Description string | float64](t *testing.T, m *Metrics, name string, describe func(*dto.Metric) Description) map[string]Description {
	found := map[string]Description{}
	for _, view := range m.Views() {
		families, err := m.StockGatherer(view).Gather()
		if err != nil {
			t.Fatal(err)
		}
		for _, family := range families {
			if family.GetName() != name {
				continue
			}
			if len(family.Metric) != 1 {
				t.Fatalf("%s has %v", view, family)
			}
			found[view] = describe(family.Metric[0])
		}
	}
	return found
}

func TestOneStockViewReportsOnTheProcess(t *testing.T) {
	// Each view with the process's usage maps to the view that has the original.
	for components, want := range map[string]map[string]string{
		"etcd apiserver controllers controllers-batch scheduler addons": {apiserver: "", etcd: apiserver, controllers: apiserver, scheduler: apiserver},
		"scheduler controllers-batch":                                   {"controllers-batch": "", scheduler: "controllers-batch"},
		"scheduler":                                                     {scheduler: ""},
		"rebalancer":                                                    {ProcessView: ""},
	} {
		m, original := running(components), func(series *dto.Metric) string { return label(series, sharedLabel) }
		for _, family := range usageFamilies {
			if got := stockViewsOf(t, m, family, original); !maps.Equal(got, want) {
				t.Errorf("with %s, %s is in %v, want %v", components, family, got, want)
			}
		}
		maps.DeleteFunc(want, func(_, original string) bool { return original != "" })
		if got := stockViewsOf(t, m, "process_open_fds", original); !maps.Equal(got, want) {
			t.Errorf("with %s, process_open_fds is in %v, want %v", components, got, want)
		}
	}
}

func TestEachRequestIsInOneStockView(t *testing.T) {
	m := running("apiserver controllers controllers-batch scheduler addons")
	clientShares.Clear()
	for _, component := range []string{apiserver, "addons", controllers, "controllers-batch", scheduler} {
		scope := exits.NewScope(t.Context(), component, func(error) {})
		<-scope.Go(func(ctx context.Context) error {
			clientmetrics.RequestResult.Increment(ctx, "500", "GET", "host")
			return nil
		})
		scope.Close()
	}
	value := func(series *dto.Metric) float64 { return series.GetCounter().GetValue() }
	want := map[string]float64{apiserver: 2, controllers: 1, "controllers-batch": 1, scheduler: 1}
	if got := stockViewsOf(t, m, clientRequests, value); !maps.Equal(got, want) {
		t.Errorf("the requests are in %v, want %v", got, want)
	}
	want = map[string]float64{ProcessView: 2, scheduler: 1}
	if got := stockViewsOf(t, running(scheduler), clientRequests, value); !maps.Equal(got, want) {
		t.Errorf("without an API server, the requests are in %v, want %v", got, want)
	}
}
