//go:build bench

package bench

import (
	"testing"

	"github.com/master/master/test/harness"
)

// TestRestart measures how long callers wait while the API server restarts.
func TestRestart(t *testing.T) {
	inTurns(t, []side{masterSide}, func(t *testing.T, _ side, record func(string, float64)) {
		m := harness.Run(t)
		calls := harness.CallDuring(t, harness.Config(t, m.AdminKubeconfig()), func() { m.CLI("restart", "apiserver") })
		record("longest wait during `master restart apiserver`, s", calls.LongestWait.Seconds())
		record("requests that failed meanwhile", float64(len(calls.Failures)))
	})
}
