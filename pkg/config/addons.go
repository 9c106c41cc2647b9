package config

import (
	"fmt"
	"slices"

	"github.com/master/master/internal/files/suggest"
)

var builtinAddons = []string{"coredns", "kube-proxy", "flannel", "metrics-server", "local-storage", "konnectivity-agent"}

// Addons configures the manifests that master applies.
type Addons struct {
	Client `yaml:",inline"`
	// Manifests is a folder of YAML and JSON files to apply. Setting it turns the
	// addons component on.
	Manifests Path `yaml:"manifests,omitempty"`
	// Builtin names manifests that come with master: "coredns", "kube-proxy", "flannel",
	// "metrics-server" and "local-storage". Naming one turns the addons component on.
	Builtin []string `yaml:"builtin,omitempty"`
	// KubeletCAFile holds the CA with which the built-in metrics-server verifies kubelets.
	// Empty means the CA that the API server of this process uses.
	KubeletCAFile Path `yaml:"kubeletCAFile,omitempty"`
	// Prune deletes an object when it is taken out of the manifests.
	Prune bool `yaml:"prune,omitempty"`
}

func (v *validator) addons() {
	addons := v.cfg.Addons
	for _, name := range addons.Builtin {
		v.check(slices.Contains(builtinAddons, name), "addons.builtin", fmt.Sprintf("there is no add-on %q%s", name, suggest.Among(name, builtinAddons)))
	}
	v.check(!addons.Prune || addons.Manifests != "" || len(addons.Builtin) > 0, "addons.prune",
		"there is nothing to prune; set addons.manifests or addons.builtin too")
}
