//go:build bench

package bench

import (
	"strconv"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/test/harness"
)

// TestEtcdMove measures the longest pause between two writes while etcd moves to a unit, and
// back. The stock side moves it to the stock program.
func TestEtcdMove(t *testing.T) {
	inTurns(t, []side{masterSide, stockSide}, func(t *testing.T, s side, record func(string, float64)) {
		m, ledger := harness.New(t), &harness.Ledger{}
		m.StartReady("--config", m.Write("master.yaml", ""), "--peer-port", strconv.Itoa(harness.Port(t)))
		ledger.Load(t, m.Client())
		var unit *harness.Process
		record("pause while etcd moves to a unit, s", ledger.During(t, func() {
			unit, _ = m.SplitService("etcd", harness.Ports(t, 2), s.name == stockSide.name)
			m.Write("master.yaml", "without: [etcd]")
			m.CLI("reload")
		}).LongestPause.Seconds())
		record("pause while etcd folds back, s", ledger.During(t, func() {
			m.Write("master.yaml", "")
			m.CLI("reload")
			unit.Terminate()
			await(t, "the peer port to be closed", func() bool {
				metadata, err := datadir.Dir(m.Dir).ReadMetadata()
				return err == nil && !metadata.Membership.Clustered && m.Status("etcd").Restarts > 0
			})
			m.AwaitReady()
		}).LongestPause.Seconds())
		ledger.Check(t, m.Client())
	})
}
