package plane

import (
	"strings"

	"github.com/master/master/internal/controllers"
	"github.com/master/master/pkg/config"
)

func (p *Plane) controllers() Part {
	cfg := p.Config
	options := controllers.Options{ScratchDir: p.Dir.Run(), Settings: cfg.ClientArgs("controllers", cfg.Controllers.Client), Args: cfg.Controllers.Args}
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
	return p.locked(controllers.New(options))
}
