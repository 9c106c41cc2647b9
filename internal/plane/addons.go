package plane

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/addons"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

func (p *Plane) addons() Part {
	cfg, declared := p.Config, addons.New(p.Addons())
	switch {
	case len(cfg.Addons.Builtin) == 0:
	case p.RunsAPIServer() && p.Advertised.IsLoopback():
		p.Notices = append(p.Notices, "The API server advertises loopback, where the built-in add-ons' pods cannot reach it; set --bind-address")
	case !p.RunsAPIServer() && (cfg.Endpoint == "" || cfg.Origin("serviceCIDRs") == config.OriginDefault || cfg.Origin("podCIDRs") == config.OriginDefault):
		// Our defaults would be a guess, and a wrong one takes the cluster's network down.
		declared.Configure = func() (component.Plan, error) {
			return component.Plan{}, errors.New("addons.builtin needs the cluster's settings in a process without its API server; set endpoint, serviceCIDRs and podCIDRs")
		}
	}
	return p.locked(declared)
}

// Addons returns the options of the addons component.
func (p *Plane) Addons() addons.Options {
	cfg := p.Config
	options := addons.Options{
		Folder: string(cfg.Addons.Manifests), Builtin: cfg.Addons.Builtin, Prune: cfg.Addons.Prune, StateDir: p.Dir.Run(),
		Settings: append(cfg.ClientArgs("addons", cfg.Addons.Client),
			p.setting("manifests", string(cfg.Addons.Manifests), "addons.manifests"),
			p.setting("builtin-addons", strings.Join(cfg.Addons.Builtin, ","), "addons.builtin"),
			p.setting("prune-manifests", strconv.FormatBool(cfg.Addons.Prune), "addons.prune")),
	}
	if len(options.Builtin) > 0 {
		options.Cluster = addons.Cluster{
			Version: version.Kubernetes(), Endpoint: p.EndpointURL,
			ServiceCIDRs: parseRanges(cfg.ServiceCIDRs), PodCIDRs: parseRanges(cfg.PodCIDRs),
		}
		options.Settings = slices.Concat(options.Settings, config.Args{
			p.setting("endpoint", p.EndpointURL, "endpoint"),
			p.setting("service-cidrs", strings.Join(cfg.ServiceCIDRs, ","), "serviceCIDRs"),
			p.setting("pod-cidrs", strings.Join(cfg.PodCIDRs, ","), "podCIDRs"),
		})
	}
	// A mistake here puts the component in Backoff before the Lease matters.
	if settings, err := locked.Resolve(addons.Name, cfg.ClientArgs("", cfg.Client), options.Settings); err == nil && settings.Election.LeaderElect {
		options.Lease = cache.NewObjectName(settings.Election.ResourceNamespace, settings.Election.ResourceName)
	}
	return options
}

func parseRanges(validated []string) []netip.Prefix {
	ranges := make([]netip.Prefix, len(validated))
	for i, text := range validated {
		ranges[i] = netip.MustParsePrefix(text).Masked()
	}
	return ranges
}
