package metrics

import (
	"errors"
	"maps"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/supervisor"
)

// ProcessView is the view of the series that belong to no single component.
const ProcessView = "process"

// leaderStatus is the family that client-go's elector would have set.
const leaderStatus = "leader_election_master_status"

// Views lists the views of the process. Each series is in exactly one.
func (m *Metrics) Views() []string {
	views := []string{ProcessView}
	for _, c := range m.components() {
		views = append(views, c.Name)
	}
	return views
}

// Gatherer returns the series of the views, or of all when none is named.
func (m *Metrics) Gatherer(views ...string) prometheus.Gatherer { return m.gatherer(views, false) }

func (m *Metrics) gatherer(views []string, stock bool) prometheus.Gatherer {
	return prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		s := &scrape{componentList: m.components(), views: views, stock: stock, families: map[string]*dto.MetricFamily{}, seen: map[string]bool{}}
		err := errors.Join(
			s.take(legacyregistry.DefaultGatherer, s.kubernetesViews),
			s.take(prometheus.DefaultGatherer, s.defaultViews),
			s.take(m.registry, func(string) func(*dto.Metric) []string { return whole(ProcessView) }))
		s.addLeaderStatus()
		var families []*dto.MetricFamily
		for _, name := range slices.Sorted(maps.Keys(s.families)) {
			families = append(families, s.families[name])
		}
		return families, err
	})
}

// scrape selects series from the registries.
type scrape struct {
	componentList
	views []string
	// stock is set for the layout of StockGatherer.
	stock    bool
	families map[string]*dto.MetricFamily
	// seen holds the families gathered so far. It removes duplicates, since two registries
	// both describe the Go runtime and the process.
	seen map[string]bool
}

func (s *scrape) wants(view string) bool { return len(s.views) == 0 || slices.Contains(s.views, view) }

func (s *scrape) take(registry prometheus.Gatherer, viewsOf func(family string) func(*dto.Metric) []string) error {
	families, err := registry.Gather()
	for _, family := range families {
		name := family.GetName()
		if s.seen[name] {
			continue
		}
		s.seen[name] = true
		if s.stock && hasPrefix(name, runtimeFamilies...) {
			family.Metric = s.stockSeries(family)
		} else {
			views := viewsOf(name)
			family.Metric = slices.DeleteFunc(family.Metric, func(series *dto.Metric) bool {
				view, found := s.first(views(series)...)
				return !found || !s.wants(view) || series.Gauge != nil && s.isDown(view)
			})
		}
		if len(family.Metric) > 0 {
			s.families[name] = family
		}
	}
	return err
}

// isDown reports whether a component is in Backoff or Stopped, in which case its gauges
// are stale.
func (s *scrape) isDown(view string) bool {
	return slices.ContainsFunc(s.componentList, func(c Component) bool {
		return c.Name == view && (c.State == supervisor.Backoff || c.State == supervisor.Stopped)
	})
}

// addLeaderStatus adds series to the leaderStatus family directly. A collector would
// conflict with upstream's, which registers the family if anything in the process uses
// client-go's elector.
func (s *scrape) addLeaderStatus() {
	named := map[string]bool{}
	for _, c := range s.componentList {
		lease, elects := c.lease()
		if !elects || named[lease.Name] {
			continue
		}
		named[lease.Name] = true
		if !s.wants(c.Name) {
			continue
		}
		family := s.families[leaderStatus]
		if family == nil {
			family = &dto.MetricFamily{
				Name: ptr.To(leaderStatus), Type: dto.MetricType_GAUGE.Enum(),
				Help: ptr.To("Whether this process holds the named Lease."),
			}
			s.families[leaderStatus] = family
		}
		family.Metric = append(family.Metric, &dto.Metric{
			Label: []*dto.LabelPair{{Name: ptr.To("name"), Value: &lease.Name}},
			Gauge: &dto.Gauge{Value: ptr.To(oneIf(c.State == supervisor.Running))},
		})
	}
}
