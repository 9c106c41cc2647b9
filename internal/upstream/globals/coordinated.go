package globals

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiserver/pkg/features"
	"k8s.io/component-base/featuregate"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// With coordinatedElection on, the stock scheduler and controller manager publish
// LeaseCandidates, and the API server chooses the holder of each Lease among them.
// Our elector publishes no LeaseCandidate and ignores the API server's choice.
const coordinatedElection = features.CoordinatedLeaderElection

// keepCoordinatedElectionOff refuses args if they turn the gate on by name. If the
// gate is on only through a setting such as AllBeta=true, the function turns it off
// and reports that it did. That is safe, because every component then uses ordinary
// leader election, and no other gate depends on this one.
func keepCoordinatedElectionOff(gates featuregate.MutableVersionedFeatureGate, args config.Args) (turnedOff bool, err error) {
	if !gates.Enabled(coordinatedElection) {
		return false, nil
	}
	if !gates.ExplicitlySet(coordinatedElection) {
		return true, gates.SetFromMap(map[string]bool{string(coordinatedElection): false})
	}
	var origin string
	for _, arg := range args.Only("feature-gates") {
		if strings.Contains(arg.Value, string(coordinatedElection)) {
			origin = arg.Origin
		}
	}
	return false, fmt.Errorf("%s: the feature gate %s is not supported: master's components do not publish LeaseCandidates, "+
		"and would ignore the leader that the API server chooses; remove the gate or set it to false", origin, coordinatedElection)
}

// ForStock returns the process-wide flags for a stock program that joins master's
// cluster. If they have AllBeta=true, coordinated election stays off
// there too, since that program would wait for an election that nobody runs.
func ForStock(args config.Args) config.Args {
	if !slices.ContainsFunc(args.Only("feature-gates"), func(arg config.Arg) bool { return arg.Value == "AllBeta=true" }) {
		return args
	}
	return slices.Concat(args, flags.Defaults("feature-gates", string(coordinatedElection)+"=false"))
}
