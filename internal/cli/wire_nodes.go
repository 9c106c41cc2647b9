package cli

import (
	"github.com/spf13/cobra"

	"github.com/master/master/internal/addons"
	"github.com/master/master/pkg/config"
)

func (a *app) nodeCommands() []*cobra.Command { return []*cobra.Command{a.tokenCommand()} }

func (f *configFlags) addAddonFlags() {
	f.path("manifests", "addons.manifests", "apply the manifests in this `directory`, and again when they change",
		func(c *config.Config) *config.Path { return &c.Addons.Manifests })
	bind(f, f.set.StringSliceVar, "builtin-addons", "addons.builtin", "apply these of master's own manifests (`NAME,...`): coredns, kube-proxy, flannel",
		func(c *config.Config) *[]string { return &c.Addons.Builtin })
	bind(f, f.set.BoolVar, "prune-manifests", "addons.prune", "delete an object when it is taken out of the manifests",
		func(c *config.Config) *bool { return &c.Addons.Prune })
	for flag, field := range map[string]string{"manifests": "addons.manifests", "builtin-addons": "addons.builtin"} {
		f.override(flag, field, func(c *config.Config) error {
			if c.Addons.Manifests != "" || len(c.Addons.Builtin) > 0 {
				c.SetOrigin("addons", config.OriginCommandLine)
				include(c, addons.Name)
			}
			return nil
		})
	}
}
