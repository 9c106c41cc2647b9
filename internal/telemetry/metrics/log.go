package metrics

import "github.com/prometheus/client_golang/prometheus"

// DroppedLines counts the lines that the log could not write.
func DroppedLines(count func() int) prometheus.Collector {
	return prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "master_log_dropped_lines_total", Help: "Lines of the log or of standard output that were dropped, because they could not be written in time.",
	}, func() float64 { return float64(count()) })
}
