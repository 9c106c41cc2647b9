//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/master/master/test/harness"
)

var runs = flag.Int("runs", 3, "how often each side runs each workload")

// results holds the samples of each figure for each side, and the figures in order.
var results struct {
	figures []string
	samples map[[2]string][]float64
}

func TestMain(m *testing.M) {
	results.samples = map[[2]string][]float64{}
	code := m.Run()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nmedian (least–most)\tmaster\tstock\tratio\ttuned stock\tratio")
	for _, figure := range results.figures {
		ours, row := summarize(figure, masterSide)
		for _, other := range []side{stockSide, tunedSide} {
			theirs, text := summarize(figure, other)
			if row += "\t" + text + "\t"; theirs > 0 {
				row += fmt.Sprintf("%.2f", ours/theirs)
			}
		}
		fmt.Fprintf(table, "%s\t%s\n", figure, row)
	}
	table.Flush()
	os.Exit(code)
}

func summarize(figure string, s side) (median float64, text string) {
	samples := slices.Sorted(slices.Values(results.samples[[2]string{figure, s.name}]))
	if len(samples) == 0 {
		return 0, ""
	}
	median = (samples[len(samples)/2] + samples[(len(samples)-1)/2]) / 2
	return median, fmt.Sprintf("%.4g (%.4g–%.4g)", median, samples[0], samples[len(samples)-1])
}

// inTurns runs a workload on each side alternately, so that drift hits all alike.
func inTurns(t *testing.T, sides []side, workload func(t *testing.T, s side, record func(figure string, value float64))) {
	harness.Build(t, harness.MasterProgram)
	for _, program := range stockPrograms {
		harness.Build(t, program)
	}
	for range *runs {
		for _, s := range sides {
			t.Run(s.name, func(t *testing.T) {
				workload(t, s, func(figure string, value float64) {
					if !slices.Contains(results.figures, figure) {
						results.figures = append(results.figures, figure)
					}
					key := [2]string{figure, s.name}
					results.samples[key] = append(results.samples[key], value)
				})
			})
		}
	}
}

// await polls more finely than harness.Eventually, whose pauses would show in the figures.
func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func awaitAPI(t *testing.T, m *harness.Master) {
	await(t, "a kubeconfig", func() bool {
		_, err := os.Stat(m.AdminKubeconfig())
		return err == nil
	})
	client := m.Client().RESTClient()
	await(t, "the API server", func() bool { return client.Get().AbsPath("/readyz").MaxRetries(0).Do(t.Context()).Error() == nil })
}
