//go:build soak

package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"
)

var (
	faultSeed  = flag.Uint64("fault-seed", rand.Uint64(), "the seed of TestSoakFaultRun, to repeat a failure")
	faultCount = flag.Int("faults", 100, "how many faults TestSoakFaultRun injects")
	faultLease = flag.Duration("fault-lease", 2*time.Second, "the lease duration in TestSoakFaultRun, which most faults wait out")
)

func TestSoakFaultRun(t *testing.T) { runFaults(t, *faultSeed, *faultCount, *faultLease) }

func TestSoakRestartsLeakNothing(t *testing.T) { checkRestartsLeakNothing(t, 50) }

func TestSoakFailedStartsLeakLittle(t *testing.T) { checkFailedStarts(t, 20) }
