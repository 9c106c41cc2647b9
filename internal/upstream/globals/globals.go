// Package globals applies, once for the process, the settings that upstream
// keeps in package variables: feature gates, compatibility versions and the
// options of the metrics registry.
package globals

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/rest"
	basecompatibility "k8s.io/component-base/compatibility"
	"k8s.io/component-base/metrics"
	metricsfeatures "k8s.io/component-base/metrics/features"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"

	// The stock programs' main packages import these for their side effects.
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	_ "time/tzdata"

	// This package sets the version, which the stock programs get from linker flags.
	_ "github.com/master/master/internal/upstream/version"
)

var applied struct {
	sync.Mutex
	done bool
	args config.Args
}

// FlagNames lists the flags that this package applies.
func FlagNames() []string { return slices.Clone(flagNames()) }

var flagNames = sync.OnceValue(func() []string {
	set, _ := flagSet(basecompatibility.NewComponentGlobalsRegistry())
	return flags.Names(set)
})

// Check reports what Apply would refuse, and changes nothing. Each feature gate
// must be an argument of its own.
func Check(args config.Args) error {
	registry := basecompatibility.NewComponentGlobalsRegistry()
	gates := utilfeature.DefaultMutableFeatureGate.DeepCopyAndReset()
	if err := registry.Register(basecompatibility.DefaultKubeComponent, compatibility.DefaultBuildEffectiveVersion(), gates); err != nil {
		return err
	}
	var known []string
	for gate := range gates.GetAll() {
		known = append(known, string(gate))
	}
	slices.Sort(known)
	var unknown []error
	for _, arg := range args.Only("feature-gates") {
		if gate, _, _ := strings.Cut(arg.Value, "="); !slices.Contains(known, gate) {
			unknown = append(unknown, fmt.Errorf("%s: there is no feature gate %q%s", arg.Origin, gate, suggest.Among(gate, known)))
		}
	}
	if len(unknown) > 0 {
		return errors.Join(unknown...)
	}
	if _, err := set(registry, args); err != nil {
		return fmt.Errorf("%s: %w", cmp.Or(args...).Origin, err)
	}
	_, err := keepCoordinatedElectionOff(gates, args)
	return err
}

// Apply sets the process's globals. Later calls must repeat the same values.
func Apply(args config.Args) error {
	applied.Lock()
	defer applied.Unlock()
	if applied.done {
		if !slices.EqualFunc(args, applied.args, func(a, b config.Arg) bool { return a.String() == b.String() }) {
			return errors.New("feature gates, compatibility versions and metrics flags are set once for a process; restart master to change them")
		}
		return nil
	}
	registry := compatibility.DefaultComponentGlobalsRegistry
	metricsOptions, err := set(registry, args)
	if err != nil {
		return err
	}
	if turnedOff, err := keepCoordinatedElectionOff(utilfeature.DefaultMutableFeatureGate, args); err != nil {
		return err
	} else if turnedOff {
		klog.Warningf("The feature gate %[1]s stays off, because master does not support it; set %[1]s=false to silence this warning", coordinatedElection)
	}
	metricsfeatures.ApplyFeatureGates(utilfeature.DefaultMutableFeatureGate)
	metricsOptions.Apply()
	utilfeature.DefaultMutableFeatureGate.AddMetrics()
	registry.AddMetrics()
	// The stock programs also hide API warnings, because users cannot act on the
	// control plane's own use of a deprecated API.
	rest.SetDefaultWarningHandler(rest.NoWarnings{})
	applied.done, applied.args = true, args
	return nil
}

func flagSet(registry basecompatibility.ComponentGlobalsRegistry) (*pflag.FlagSet, *metrics.Options) {
	set, metricsOptions := pflag.NewFlagSet("", pflag.ContinueOnError), metrics.NewOptions()
	registry.AddFlags(set)
	metricsOptions.AddFlags(set)
	return set, metricsOptions
}

func set(registry basecompatibility.ComponentGlobalsRegistry, args config.Args) (*metrics.Options, error) {
	set, metricsOptions := flagSet(registry)
	if err := flags.Set(set, args); err != nil {
		return nil, err
	}
	if err := userfile.CheckInputs(metricsOptions.AllowListMappingManifest); err != nil {
		return nil, fmt.Errorf("--allow-metric-labels-manifest: %w", err)
	}
	if err := registry.Set(); err != nil {
		return nil, err
	}
	return metricsOptions, errors.Join(append(registry.Validate(), metricsOptions.Validate()...)...)
}

// Refuse reports the process-wide flags among a component's args. Such flags are removed
// from a configuration file's args beforehand, so only an embedding program can pass one.
func Refuse(args config.Args) error {
	return flags.Refuse(args.Only(flagNames()...), "it applies to the whole process; set it in the configuration")
}
