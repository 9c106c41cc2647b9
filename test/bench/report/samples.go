// Package report turns the benchmarks' samples into the manual's table and chart.
package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
)

// Samples holds what was measured, in the order of the first sample of each series.
type Samples struct {
	order  []series
	values map[series][]float64
}

type series struct{ figure, side string }

// Add records one measurement.
func (s *Samples) Add(figure, side string, value float64) {
	key := series{figure, side}
	if s.values == nil {
		s.values = map[series][]float64{}
	}
	if s.values[key] == nil {
		s.order = append(s.order, key)
	}
	s.values[key] = append(s.values[key], value)
}

// Print lists every series.
func (s *Samples) Print(w io.Writer) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, key := range s.order {
		_, text := s.summarize(key)
		fmt.Fprintf(table, "%s\t%s\t%s\n", key.figure, key.side, text)
	}
	table.Flush()
}

// summarize returns the median, and as text the median with the range. The text is empty
// if there is no sample.
func (s *Samples) summarize(key series) (median float64, text string) {
	values := slices.Sorted(slices.Values(s.values[key]))
	if len(values) == 0 {
		return 0, ""
	}
	median = (values[len(values)/2] + values[(len(values)-1)/2]) / 2
	if text = round(median); len(values) > 1 {
		text += fmt.Sprintf(" (%s–%s)", round(values[0]), round(values[len(values)-1]))
	}
	return median, text
}

// round keeps whole numbers from 10 on, and two digits below that.
func round(value float64) string {
	if value >= 10 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 2, 64)
}
