package globals

import (
	"fmt"
	"strings"
	"testing"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/component-base/featuregate"
	metricsfeatures "k8s.io/component-base/metrics/features"
	_ "k8s.io/kubernetes/pkg/features" // This registers the rest of Kubernetes' gates.

	"github.com/master/master/pkg/config"
)

// In master, the stock programs' packages register the gates that Apply reads.
func init() { utilruntime.Must(metricsfeatures.AddFeatureGates(utilfeature.DefaultMutableFeatureGate)) }

// gateArgs returns one argument for each value. Its origin is its position, from 1.
func gateArgs(values ...string) config.Args {
	var args config.Args
	for i, value := range values {
		args = append(args, config.Arg{Name: "feature-gates", Value: value, Origin: fmt.Sprint("line ", i+1)})
	}
	return args
}

func TestCheckRefusesCoordinatedElectionOnlyByName(t *testing.T) {
	for values, refusedAt := range map[string]string{
		"CoordinatedLeaderElection=true":                                 "line 1",
		"AllBeta=true CoordinatedLeaderElection=1":                       "line 2",
		"CoordinatedLeaderElection=true AllBeta=false":                   "line 1",
		"CoordinatedLeaderElection=false CoordinatedLeaderElection=true": "line 2",
		"CoordinatedLeaderElection=true CoordinatedLeaderElection=false": "",
		"CoordinatedLeaderElection=false":                                "",
		"AllAlpha=true AllBeta=true":                                     "",
	} {
		err := Check(gateArgs(strings.Fields(values)...))
		if refusedAt == "" && err != nil {
			t.Errorf("%s was refused: %v", values, err)
		}
		want := refusedAt + ": the feature gate CoordinatedLeaderElection is not supported"
		if refusedAt != "" && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", values, err, want)
		}
	}
}

// This test changes the gates of the process, which Apply does only once.
func TestAllBetaLeavesCoordinatedElectionOff(t *testing.T) {
	if err := Apply(gateArgs("AllBeta=true")); err != nil {
		t.Fatal(err)
	}
	gates := utilfeature.DefaultMutableFeatureGate
	for gate, spec := range gates.GetAll() {
		if want := gate != coordinatedElection; spec.PreRelease == featuregate.Beta && gates.Enabled(gate) != want {
			t.Errorf("%s is %t, want %t", gate, !want, want)
		}
	}
}

func TestUpstreamLeavesCoordinatedElectionOptional(t *testing.T) {
	gates := utilfeature.DefaultMutableFeatureGate
	specs := gates.GetAllVersioned()[coordinatedElection]
	if len(specs) == 0 {
		t.Fatalf("upstream no longer registers %s", coordinatedElection)
	}
	for _, spec := range specs {
		if spec.Default {
			t.Errorf("%s is on by default from %s, so the stock programs wait for the API server to elect them; implement it in internal/election",
				coordinatedElection, spec.Version)
		}
	}
	for gate, dependencies := range gates.Dependencies() {
		for _, dependency := range dependencies {
			if dependency == coordinatedElection {
				t.Errorf("%s now depends on %s, so keepCoordinatedElectionOff must turn off both", gate, dependency)
			}
		}
	}
}
