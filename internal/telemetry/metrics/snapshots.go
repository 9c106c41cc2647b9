package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	snapshotTimeDesc = prometheus.NewDesc("master_snapshot_last_timestamp_seconds",
		"When the process took its newest snapshot, in seconds since 1970, or 0 if it has none.", nil, nil)
	snapshotSuccessDesc = prometheus.NewDesc("master_snapshot_last_successful",
		"0 if the last snapshot, or the command that runs after it, failed, and otherwise 1.", nil, nil)
	snapshotIntervalDesc = prometheus.NewDesc("master_snapshot_interval_seconds",
		"The time between scheduled snapshots, or 0 if they are off.", nil, nil)
)

// Snapshots reports on the snapshots that a process takes by itself.
type Snapshots struct {
	Last     func() (taken time.Time, failed bool)
	Interval func() time.Duration
}

// Describe implements prometheus.Collector.
func (Snapshots) Describe(out chan<- *prometheus.Desc) {
	out <- snapshotTimeDesc
	out <- snapshotSuccessDesc
	out <- snapshotIntervalDesc
}

// Collect implements prometheus.Collector.
func (s Snapshots) Collect(out chan<- prometheus.Metric) {
	taken, failed := s.Last()
	out <- prometheus.MustNewConstMetric(snapshotTimeDesc, prometheus.GaugeValue, float64(max(0, taken.Unix())))
	out <- prometheus.MustNewConstMetric(snapshotSuccessDesc, prometheus.GaugeValue, oneIf(!failed))
	out <- prometheus.MustNewConstMetric(snapshotIntervalDesc, prometheus.GaugeValue, s.Interval().Seconds())
}
