package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/files/userfile"
)

const (
	apiVersion = "descheduler/v1alpha2"
	kind       = "DeschedulerPolicy"

	nodeAffinityStrategy = "RemovePodsViolatingNodeAffinity"
	taintStrategy        = "RemovePodsViolatingNodeTaints"
	antiAffinityStrategy = "RemovePodsViolatingInterPodAntiAffinity"
	spreadStrategy       = "RemovePodsViolatingTopologySpreadConstraint"
	// evictor protects pods. As in the descheduler, it is on whatever the lists of plugins say.
	evictor = "DefaultEvictor"
)

// extensionPoints lists the plugins that each one can enable.
var extensionPoints = map[string][]string{
	"deschedule":        {nodeAffinityStrategy, taintStrategy, antiAffinityStrategy},
	"balance":           {spreadStrategy},
	"filter":            {evictor},
	"preevictionfilter": {evictor},
	// Generated policies have these, with empty lists.
	"presort": nil,
	"sort":    nil,
}

// disablable is what a disabled list may name. A typo there would leave a plugin enabled.
// The wildcard stands for the plugins that are on by default, and no strategy is.
var disablable = []string{
	"*", evictor, nodeAffinityStrategy, taintStrategy, antiAffinityStrategy, spreadStrategy,
	"HighNodeUtilization", "LowNodeUtilization", "PodLifeTime", "RemoveDuplicates", "RemoveFailedPods", "RemovePodsHavingTooManyRestarts",
}

type file struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Limits
	Profiles []profile `json:"profiles"`
}

type profile struct {
	Name         string `json:"name"`
	PluginConfig []struct {
		Name string          `json:"name"`
		Args json.RawMessage `json:"args"`
	} `json:"pluginConfig"`
	Plugins map[string]struct {
		Enabled  []string `json:"enabled"`
		Disabled []string `json:"disabled"`
	} `json:"plugins"`
}

var shape = userfile.Shape{
	APIVersion: apiVersion, Kind: kind, Type: reflect.TypeFor[file](),
	ArgsOf: func(plugin string) reflect.Type {
		return map[string]reflect.Type{
			nodeAffinityStrategy: reflect.TypeFor[affinityArgs](), spreadStrategy: reflect.TypeFor[spreadArgs](),
			taintStrategy: reflect.TypeFor[scoped](), antiAffinityStrategy: reflect.TypeFor[scoped](), evictor: reflect.TypeFor[evictorArgs](),
		}[plugin]
	},
}

// ReadFile reads a DeschedulerPolicy. Its error names each setting that is not supported.
func ReadFile(path string) (Policy, error) {
	data, err := shape.Read(path)
	if err != nil {
		return Policy{}, err
	}
	policy, err := parse(data)
	if err != nil {
		return Policy{}, fmt.Errorf("%s: %w", path, err)
	}
	return policy, nil
}

func parse(data []byte) (Policy, error) {
	var f file
	var errs []error
	if err := decode(data, &f); err != nil {
		errs = append(errs, err)
	}
	policy := Policy{Limits: f.Limits, scopes: map[Rule][]scope{}}
	// A policy may move nothing if it has switched its strategies off again.
	deliberate := false
	for _, p := range f.Profiles {
		for _, lists := range p.Plugins {
			deliberate = deliberate || len(lists.Enabled) > 0 && len(lists.Disabled) > 0
		}
		for _, err := range p.addTo(policy) {
			errs = append(errs, fmt.Errorf("profile %q: %w", p.Name, err))
		}
	}
	if err := abridge.Join(errs); err != nil || len(policy.scopes) > 0 || deliberate {
		return policy, err
	}
	return policy, errors.New("no strategy is enabled, so nothing would ever move; enable one under a profile's plugins")
}

func decode[T any](data []byte, into *T) error {
	if len(data) == 0 {
		return nil
	}
	return json.Unmarshal(data, into)
}

// plugins returns the enabled plugins with no args yet, and the names in the disabled lists.
func (p profile) plugins() (enabled map[string]json.RawMessage, disabled []string, errs []error) {
	enabled = map[string]json.RawMessage{evictor: nil}
	points := slices.Sorted(maps.Keys(extensionPoints))
	for _, point := range slices.Sorted(maps.Keys(p.Plugins)) {
		// Policies spell preEvictionFilter both ways.
		supported, known := extensionPoints[strings.ToLower(point)]
		if !known {
			errs = append(errs, fmt.Errorf("plugins.%s is not supported%s", point, suggest.Among(point, points)))
			continue
		}
		lists := p.Plugins[point]
		for _, name := range lists.Disabled {
			if disabled = append(disabled, name); !slices.Contains(disablable, name) {
				errs = append(errs, fmt.Errorf("plugins.%s.disabled names the unknown plugin %q%s", point, name, suggest.Among(name, disablable)))
			}
		}
		for _, name := range lists.Enabled {
			if slices.Contains(lists.Disabled, name) {
				continue
			}
			if enabled[name] = nil; !slices.Contains(supported, name) {
				errs = append(errs, fmt.Errorf("%s is not supported under plugins.%s%s", name, point, suggest.Among(name, supported)))
			}
		}
	}
	return enabled, disabled, errs
}

func (p profile) addTo(policy Policy) []error {
	enabled, disabled, errs := p.plugins()
	for _, config := range p.PluginConfig {
		switch earlier, ok := enabled[config.Name]; {
		case ok && earlier == nil:
			enabled[config.Name] = config.Args
		case ok || !slices.Contains(disabled, config.Name):
			errs = append(errs, fmt.Errorf("the pluginConfig of %s is repeated, or its plugin is not enabled; remove it", config.Name))
		}
	}
	protects, err := readProtections(enabled[evictor])
	if err != nil {
		errs = append(errs, fmt.Errorf("the args of %s: %w", evictor, err))
	}
	for _, name := range slices.Sorted(maps.Keys(enabled)) {
		rules, namespaces, err := readArgs(name, enabled[name])
		if len(namespaces.Include) > 0 && len(namespaces.Exclude) > 0 {
			err = errors.Join(err, errors.New("namespaces has both include and exclude; keep one"))
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("the args of %s: %w", name, err))
		}
		for _, rule := range rules {
			policy.scopes[rule] = append(policy.scopes[rule], scope{namespaces, protects})
		}
	}
	return errs
}

type scoped struct {
	Namespaces Namespaces `json:"namespaces"`
}

type affinityArgs struct {
	scoped
	Types []string `json:"nodeAffinityType"`
}

type spreadArgs struct {
	scoped
	Constraints []string `json:"constraints"`
}

func readArgs(plugin string, data json.RawMessage) ([]Rule, Namespaces, error) {
	switch plugin {
	case nodeAffinityStrategy:
		var args affinityArgs
		err := decode(data, &args)
		rules, invalid := choose("nodeAffinityType", args.Types, map[string]Rule{
			"requiredDuringSchedulingIgnoredDuringExecution":  RequiredNodeAffinity,
			"preferredDuringSchedulingIgnoredDuringExecution": PreferredNodeAffinity,
		})
		return rules, args.Namespaces, errors.Join(err, invalid)
	case spreadStrategy:
		args := spreadArgs{Constraints: []string{"DoNotSchedule"}}
		err := decode(data, &args)
		rules, invalid := choose("constraints", args.Constraints, map[string]Rule{"DoNotSchedule": RequiredSpread, "ScheduleAnyway": PreferredSpread})
		return rules, args.Namespaces, errors.Join(err, invalid)
	case taintStrategy, antiAffinityStrategy:
		var args scoped
		err := decode(data, &args)
		if plugin == taintStrategy {
			return []Rule{Taints}, args.Namespaces, err
		}
		return []Rule{PodAntiAffinity}, args.Namespaces, err
	default:
		return nil, Namespaces{}, nil // the evictor, or a plugin that addTo has refused
	}
}

func choose(field string, given []string, choices map[string]Rule) ([]Rule, error) {
	valid := slices.Sorted(maps.Keys(choices))
	if len(given) == 0 {
		return nil, fmt.Errorf("%s must list %s or %s", field, valid[0], valid[1])
	}
	var rules []Rule
	for _, name := range given {
		rule, ok := choices[name]
		if !ok {
			return nil, fmt.Errorf("%s cannot be %q%s", field, name, suggest.Among(name, valid))
		}
		rules = append(rules, rule)
	}
	return rules, nil
}
