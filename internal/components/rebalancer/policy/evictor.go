package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/master/master/internal/files/suggest"
)

// evictorArgs are the args of DefaultEvictor.
type evictorArgs struct {
	// NodeFit changes nothing, because the rebalancer always requires a node that fits.
	NodeFit          bool   `json:"nodeFit"`
	NoEvictionPolicy string `json:"noEvictionPolicy"`
	PodProtections   struct {
		ExtraEnabled    []string `json:"extraEnabled"`
		DefaultDisabled []string `json:"defaultDisabled"`
		Config          struct {
			PodsWithPVC struct {
				ProtectedStorageClasses []struct {
					Name string `json:"name"`
				} `json:"protectedStorageClasses"`
			} `json:"PodsWithPVC"`
		} `json:"config"`
	} `json:"podProtections"`

	// These are the older spellings of PodProtections.
	IgnorePVCPods           bool `json:"ignorePvcPods"`
	EvictLocalStoragePods   bool `json:"evictLocalStoragePods"`
	EvictDaemonSetPods      bool `json:"evictDaemonSetPods"`
	EvictSystemCriticalPods bool `json:"evictSystemCriticalPods"`
	EvictFailedBarePods     bool `json:"evictFailedBarePods"`
}

func readProtections(data json.RawMessage) (protections, error) {
	var args evictorArgs
	if err := decode(data, &args); err != nil {
		return protections{}, err
	}
	p := protections{
		keepPVCs: args.IgnorePVCPods, evictLocalStorage: args.EvictLocalStoragePods,
		evictDaemons: args.EvictDaemonSetPods, evictCritical: args.EvictSystemCriticalPods,
	}
	lists := args.PodProtections
	errs := []error{
		turnOn("podProtections.extraEnabled", lists.ExtraEnabled, map[string]*bool{
			"PodsWithPVC": &p.keepPVCs, "PodsWithResourceClaims": &p.keepResourceClaims,
		}),
		turnOn("podProtections.defaultDisabled", lists.DefaultDisabled, map[string]*bool{
			"PodsWithLocalStorage": &p.evictLocalStorage, "DaemonSetPods": &p.evictDaemons, "SystemCriticalPods": &p.evictCritical,
			"FailedBarePods": new(bool), // A pod that has failed is never moved.
		}),
	}
	if args.NoEvictionPolicy != "" {
		errs = append(errs, turnOn("noEvictionPolicy", []string{args.NoEvictionPolicy}, map[string]*bool{
			"Mandatory": &p.neverEvictAnnotated, "Preferred": new(bool),
		}))
	}
	for _, class := range lists.Config.PodsWithPVC.ProtectedStorageClasses {
		p.storageClasses = append(p.storageClasses, class.Name)
	}
	if slices.Contains(p.storageClasses, "") {
		errs = append(errs, errors.New("each of protectedStorageClasses needs a name"))
	}
	if len(p.storageClasses) > 0 && !p.keepPVCs {
		errs = append(errs, errors.New("protectedStorageClasses would protect nothing; add PodsWithPVC to podProtections.extraEnabled"))
	}
	return p, errors.Join(errs...)
}

func turnOn(field string, given []string, switches map[string]*bool) error {
	for _, name := range given {
		on, supported := switches[name]
		if !supported {
			return fmt.Errorf("%q is not supported in %s%s", name, field, suggest.Among(name, slices.Sorted(maps.Keys(switches))))
		}
		*on = true
	}
	return nil
}
