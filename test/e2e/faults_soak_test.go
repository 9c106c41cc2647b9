//go:build soak

package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
)

var (
	faultSeed   = flag.Uint64("fault-seed", rand.Uint64(), "the seed of TestSoakFaultRun, to repeat a failure")
	faultRounds = flag.Int("fault-rounds", 20, "how often TestSoakFaultRun goes through its faults")
)

func TestSoakFaultRun(t *testing.T) { runFaults(t, *faultSeed, *faultRounds) }

func TestSoakRestartsLeakNothing(t *testing.T) { checkRestartsLeakNothing(t, 50) }

func TestSoakFailedStartsLeakLittle(t *testing.T) { checkFailedStarts(t, 20) }
