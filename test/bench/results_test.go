//go:build bench

package bench

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/master/master/test/bench/report"
	"github.com/master/master/test/harness"
)

var (
	runs   = flag.Int("runs", 3, "how often each side runs each workload")
	binary = flag.String("binary", harness.MasterProgram, "the absolute path of another master to measure")
	page   = flag.String("page", "", "the Markdown file whose table and chart get the figures")
)

// results holds the samples of each figure for each side.
var results report.Samples

func TestMain(m *testing.M) {
	code := m.Run()
	results.Print(os.Stdout)
	if *page != "" && code == 0 {
		if err := results.Publish(*page); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	os.Exit(code)
}

// buildAll keeps the compiler out of the measurements.
func buildAll(t *testing.T) {
	harness.Build(t, harness.MasterProgram)
	for _, program := range stockPrograms {
		harness.Build(t, program)
	}
}

// inTurns runs a workload on each side alternately, so that drift hits all alike.
func inTurns(t *testing.T, sides []side, workload func(t *testing.T, s side, record func(figure string, value float64))) {
	buildAll(t)
	for range *runs {
		for _, s := range sides {
			t.Run(s.name, func(t *testing.T) {
				workload(t, s, func(figure string, value float64) {
					t.Logf("%s: %.4g", figure, value)
					results.Add(figure, s.name, value)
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
