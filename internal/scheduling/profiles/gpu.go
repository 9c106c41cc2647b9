package profiles

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/scheduling/gpu"
	"github.com/master/master/internal/scheduling/gpu/hami"
	"github.com/master/master/internal/scheduling/gpu/plugin"
	"github.com/master/master/pkg/scheduler/prebind"
)

// gpuWeight lets a pod's GPU policy outweigh the default spreading, whose weight is 2.
const gpuWeight = 3

// WithSharedGPU returns a registry that also has the GPU plugin.
func WithSharedGPU(registry frameworkruntime.Registry, allocator *gpu.Allocator) frameworkruntime.Registry {
	extended := frameworkruntime.Registry{plugin.Name: plugin.Factory(allocator)}
	maps.Copy(extended, registry)
	return extended
}

// EnableSharedGPU adds the GPU plugin to each profile that does not disable it.
func EnableSharedGPU(file *configv1.KubeSchedulerConfiguration) error {
	return forGPUProfiles(file, func(profile *configv1.KubeSchedulerProfile) error {
		if profile.Plugins == nil {
			profile.Plugins = &configv1.Plugins{}
		}
		all := &profile.Plugins.MultiPoint
		if !slices.ContainsFunc(all.Enabled, isOurs) {
			if slices.ContainsFunc(all.Disabled, isOurs) {
				return nil
			}
			all.Enabled = append(all.Enabled, configv1.Plugin{Name: plugin.Name, Weight: new(int32(gpuWeight))})
		}
		// If the plugin were missing from one of these extension points, pods would be
		// bound with no card.
		for _, point := range []*configv1.PluginSet{&profile.Plugins.PreFilter, &profile.Plugins.Filter, &profile.Plugins.Reserve, &profile.Plugins.PostBind} {
			if slices.ContainsFunc(point.Disabled, isOurs) {
				return fmt.Errorf("%s needs preFilter, filter, reserve and postBind; disable it under multiPoint instead", plugin.Name)
			}
			if slices.Contains(point.Disabled, configv1.Plugin{Name: "*"}) && !slices.ContainsFunc(point.Enabled, isOurs) {
				point.Enabled = append(point.Enabled, configv1.Plugin{Name: plugin.Name})
			}
		}
		return ignoreUnadvertised(profile)
	})
}

// leaveGPUsToExtender prepares every profile for a stock scheduler, which would
// refuse the plugin's name.
func leaveGPUsToExtender(file *configv1.KubeSchedulerConfiguration) error {
	return forGPUProfiles(file, func(profile *configv1.KubeSchedulerProfile) error {
		if plugins := profile.Plugins; plugins != nil {
			for _, point := range []*configv1.PluginSet{
				&plugins.MultiPoint, &plugins.PreFilter, &plugins.Filter, &plugins.PreScore, &plugins.Score, &plugins.Reserve, &plugins.PreBind, &plugins.PostBind,
			} {
				point.Enabled = slices.DeleteFunc(point.Enabled, func(p configv1.Plugin) bool { return isOurs(p) || p.Name == prebind.DefaultApplier })
			}
		}
		return ignoreUnadvertised(profile)
	})
}

func isOurs(p configv1.Plugin) bool { return p.Name == plugin.Name }

func forGPUProfiles(file *configv1.KubeSchedulerConfiguration, change func(*configv1.KubeSchedulerProfile) error) error {
	for _, extender := range file.Extenders {
		if slices.ContainsFunc(extender.ManagedResources, func(r configv1.ExtenderManagedResource) bool { return r.IgnoredByScheduler }) {
			return fmt.Errorf("the extender at %s sets ignoredByScheduler, which would replace the list of ignored resources that scheduler.sharedGPU needs; "+
				"list those resources in the ignoredResources of %s instead", extender.URLPrefix, names.NodeResourcesFit)
		}
	}
	if len(file.Profiles) == 0 {
		file.Profiles = []configv1.KubeSchedulerProfile{{}}
	}
	for i := range file.Profiles {
		if err := change(&file.Profiles[i]); err != nil {
			return err
		}
	}
	return nil
}

// ignoreUnadvertised keeps the scheduler's own resource fit from refusing every
// pod that asks for part of a card.
func ignoreUnadvertised(profile *configv1.KubeSchedulerProfile) error {
	i := slices.IndexFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == names.NodeResourcesFit })
	if i < 0 {
		i, profile.PluginConfig = len(profile.PluginConfig), append(profile.PluginConfig, configv1.PluginConfig{Name: names.NodeResourcesFit})
	}
	var args configv1.NodeResourcesFitArgs
	if given := profile.PluginConfig[i].Args.Raw; len(given) > 0 {
		if err := json.Unmarshal(given, &args); err != nil {
			return err
		}
	}
	for _, name := range hami.Unadvertised {
		if !slices.Contains(args.IgnoredResources, string(name)) {
			args.IgnoredResources = append(args.IgnoredResources, string(name))
		}
	}
	raw, err := json.Marshal(args)
	profile.PluginConfig[i].Args = runtime.RawExtension{Raw: raw}
	return err
}
