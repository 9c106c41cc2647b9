package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// sharedLabel marks a repeated series, and names the component that has the original.
const sharedLabel = "shared_with"

var (
	// runtimeFamilies holds the prefixes of the families that every stock program has.
	runtimeFamilies = []string{"go_", "process_", "rest_client_", "kubernetes_"}
	// usageFamilies fill the CPU, memory and goroutine panels of each stock dashboard.
	usageFamilies = []string{"process_cpu_seconds_total", "process_resident_memory_bytes", "go_goroutines"}
)

// StockGatherer returns the series of the views as the stock alerts and dashboards expect
// them: those that describe the process are in the views of components.
func (m *Metrics) StockGatherer(views ...string) prometheus.Gatherer { return m.gatherer(views, true) }

// programs returns a component for each stock program that the process stands in for.
// The first of them reports on the process.
func (l componentList) programs() (views []string) {
	for _, candidates := range [][]string{{apiserver}, {etcd}, append([]string{controllers}, l.controllerViews()...), {scheduler}} {
		if view, found := l.first(candidates...); found {
			views = append(views, view)
		}
	}
	return views
}

// stockSeries returns the series of one of the runtimeFamilies that belong in the scrape.
func (s *scrape) stockSeries(family *dto.MetricFamily) (series []*dto.Metric) {
	name, programs := family.GetName(), s.programs()
	if name == clientRequests || name == clientLatency {
		// KubeClientErrors reads only the API server's job, so that gets all remaining requests.
		others, _ := s.first(apiserver, ProcessView)
		for _, view := range s.views {
			if view == others || hasOwnClients(view) {
				series = append(series, shareOf(view).series(name)...)
			}
		}
		return series
	}
	owner := append(programs, ProcessView)[0]
	if s.wants(owner) {
		return family.Metric
	}
	// Components share one heap and one set of threads, so usage cannot be divided among them.
	if slices.Contains(usageFamilies, name) && slices.ContainsFunc(programs, s.wants) {
		for _, original := range family.Metric {
			series = append(series, &dto.Metric{
				Label: []*dto.LabelPair{{Name: new(sharedLabel), Value: &owner}}, Counter: original.Counter, Gauge: original.Gauge,
			})
		}
	}
	return series
}
