//go:build soak

package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/test/harness"
)

// Half of the rounds are under load, and half during a start.
func TestSoakKilledUnderLoad(t *testing.T) {
	killRepeatedly(t, 60, 40*time.Millisecond, "--simulated-nodes", "1")
}

// Keys are made in the first tens of milliseconds, and the API server takes seconds.
func TestSoakKilledInTheFirstStart(t *testing.T) {
	for within := 20 * time.Millisecond; within < 6*time.Second; within *= 2 {
		t.Run(within.String(), func(t *testing.T) { killRepeatedly(t, 2, within, "api") })
	}
}

func TestSoakRestoreKilled(t *testing.T) {
	m := harness.Run(t, "api")
	var ledger harness.Ledger
	for range 20 {
		harness.Must(t, ledger.Write(t.Context(), m.Client(), 500<<10))
	}
	file := m.Path("snapshot")
	m.CLI("snapshot", "save", file)
	m.Stop()
	began := time.Now()
	m.CLI("snapshot", "restore", file)
	took := time.Since(began)
	for range 8 {
		restoring := harness.Launch(t, m.Command("snapshot", "restore", file))
		time.Sleep(took/2 + rand.N(took/2))
		restoring.Kill()
		m.StartReady("api")
		ledger.Check(t, m.Client())
		m.Stop()
	}
}

// The certificates are short-lived, so that members meet again with renewed ones.
func TestSoakAnyOfThreeMastersDies(t *testing.T) {
	masters := haMasters(t, 3, "--simulated-nodes", "1")
	for _, m := range masters {
		m.Write("master.yaml", "certificates: {lifetime: 1m}")
	}
	client, ledger, stopLoad := haGrow(t, masters)
	time.Sleep(time.Minute)
	for i, victim := range masters {
		witness := masters[(i+1)%len(masters)]
		haLose(t, victim, witness, client, ledger, fmt.Sprint("web-", i))
		// The master restarts without its join file, and at another address.
		os.Remove(victim.Path("join.yaml"))
		victim.peerPort = harness.Port(t)
		victim.args = append(victim.args, "--peer-port", strconv.Itoa(victim.peerPort))
		victim.start()
		victim.AwaitReady()
		witness.AwaitNoProblem("members")
	}

	// One member is removed while it is down, detects the removal, and joins again.
	first, second, third := masters[0], masters[1], masters[2]
	third.Stop()
	first.CLI("member", "remove", third.metadata(t).EtcdMember)
	third.start()
	if code := third.Wait(); code != 1 {
		t.Fatalf("the removed master ended with %d", code)
	}
	third.join(second)
	third.AwaitReady()
	stopLoad()
	ledger.Check(t, third.Client())

	for _, m := range masters {
		m.Stop()
	}
	first.CLI("snapshot", "restore", snapshotsTaken(t, first.Master, snapshot.BeforeJoin)[0].File)
	first.start()
	first.awaitSingle(t)

	// A restored master has no log to replay, so a new member receives its whole database.
	harness.Must(t, os.RemoveAll(second.Dir))
	second.join(first)
	second.AwaitReady()
	second.CLI("kubectl", "get", "configmap", ledger.Names()[0])
}

func TestSoakAbandonedLearnerExpires(t *testing.T) {
	masters := haMasters(t, 2, "api")
	masters[0].StartReady(masters[0].args...)
	haAbandonJoin(t, masters[0], masters[1])
	masters[0].awaitSingle(t)
}
