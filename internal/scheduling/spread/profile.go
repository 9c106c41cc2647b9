package spread

import (
	"slices"

	configv1 "k8s.io/kube-scheduler/config/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
)

// Enable puts the plugin in the place of upstream's at preScore and score. It leaves a
// profile alone if that disables upstream's plugin, or names it at one of those two points.
func Enable(file *configv1.KubeSchedulerConfiguration) {
	if len(file.Profiles) == 0 {
		file.Profiles = []configv1.KubeSchedulerProfile{{}}
	}
	for i := range file.Profiles {
		profile := &file.Profiles[i]
		if profile.Plugins == nil {
			profile.Plugins = &configv1.Plugins{}
		}
		preScore, score := &profile.Plugins.PreScore, &profile.Plugins.Score
		mentioned := slices.Concat(profile.Plugins.MultiPoint.Disabled, preScore.Enabled, preScore.Disabled, score.Enabled, score.Disabled)
		if slices.ContainsFunc(mentioned, func(p configv1.Plugin) bool { return p.Name == names.PodTopologySpread || p.Name == "*" }) {
			continue
		}
		for _, point := range []*configv1.PluginSet{preScore, score} {
			point.Disabled = append(point.Disabled, configv1.Plugin{Name: names.PodTopologySpread})
			point.Enabled = append(point.Enabled, configv1.Plugin{Name: Name})
		}
		if at := slices.IndexFunc(profile.PluginConfig, func(c configv1.PluginConfig) bool { return c.Name == names.PodTopologySpread }); at >= 0 {
			profile.PluginConfig = append(profile.PluginConfig, configv1.PluginConfig{Name: Name, Args: profile.PluginConfig[at].Args})
		}
	}
}
