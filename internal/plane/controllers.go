package plane

import (
	"slices"
	"strings"

	"github.com/master/master/internal/controllers"
	"github.com/master/master/pkg/config"
)

// controllerEntries lists the main controllers, and then each group.
func (p *Plane) controllerEntries() []entry {
	entries := []entry{{controllers.Name, "controllers", true, func() Part { return p.locked(controllers.New(p.controllerOptions())) }}}
	for _, group := range p.groups {
		entries = append(entries, entry{group.Name, group.Section, true, func() Part {
			return p.locked(controllers.NewGroup(p.controllerOptions(), group))
		}})
	}
	return entries
}

// settingsOwner is the component whose args apply to the named one.
func (p *Plane) settingsOwner(name string) string {
	if slices.ContainsFunc(p.groups, func(group controllers.Group) bool { return group.Name == name }) {
		return controllers.Name
	}
	return name
}

// usesSettingsOf reports whether the named component's args apply to any that runs here.
func (p *Plane) usesSettingsOf(owner string) bool {
	return slices.ContainsFunc(p.selected, func(name string) bool { return p.settingsOwner(name) == owner })
}

func (p *Plane) controllerOptions() controllers.Options {
	cfg := p.Config
	options := controllers.Options{
		ScratchDir: p.Dir.Run(), TopLevel: cfg.ClientArgs("", cfg.Client),
		Settings: cfg.ClientArgs("controllers", cfg.Controllers.Client), Args: cfg.Controllers.Args, Groups: p.groups,
	}
	if p.RunsAPIServer() {
		options.PKI = p.PKI()
	}
	// In another's cluster our default ranges would be a guess, and a wrong one
	// hands nodes addresses for good.
	if p.RunsAPIServer() || cfg.Origin("podCIDRs") != config.OriginDefault {
		options.Settings = append(options.Settings,
			p.setting("allocate-node-cidrs", "true", "podCIDRs"),
			p.setting("cluster-cidr", strings.Join(cfg.PodCIDRs, ","), "podCIDRs"))
	}
	if p.RunsAPIServer() || cfg.Origin("serviceCIDRs") != config.OriginDefault {
		options.Settings = append(options.Settings, p.setting("service-cluster-ip-range", strings.Join(cfg.ServiceCIDRs, ","), "serviceCIDRs"))
	}
	return options
}
