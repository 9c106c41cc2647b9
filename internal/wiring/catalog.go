package wiring

import (
	"errors"
	"slices"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/components/gpuextender"
	"github.com/master/master/internal/components/namespacesecurity"
	"github.com/master/master/internal/components/nodeloadbalancer"
	"github.com/master/master/internal/components/rebalancer"
	"github.com/master/master/internal/components/simnodes"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

// catalog lists every component that this program can run, each after its
// dependencies. It is also called before the configuration has been validated,
// so a constructor must leave all parsing to its Configure.
//
// Add a new component after the last built-in one, because a split unit's default
// port follows from its place in this list.
func catalog(s *Spec) (components.List, error) {
	cfg, origins := s.Config, configfile.Origins(s.Config.Origin)
	ownAPI := cfg.Kubeconfig == ""

	datastore := etcd.New(etcd.Options{Etcd: cfg.Etcd, Origins: origins, Dir: s.Dir, Peer: s.Peer})
	datastore.Section, datastore.Default = "etcd", ownAPI && len(cfg.Etcd.Servers) == 0

	api := apiserver.New(apiserver.Options{
		APIServer: cfg.APIServer, Origins: origins, Dir: s.Dir, Etcd: cfg.Etcd, ServiceCIDRs: cfg.ServiceCIDRs,
		BindAddress: cfg.BindAddress, SecurePort: cfg.SecurePort, Advertised: s.Advertised, Hosts: s.Hosts, ClusterDomain: cfg.ClusterDomain,
		Tunnel: s.RunsTunnel(), Scheduler: cfg.Scheduler,
	})
	api.Section, api.Default, api.AlsoReads = "apiserver", ownAPI, gpuSections(cfg)
	if s.RunsEtcd() {
		api.DependsOn = []string{etcd.Name}
	}

	list := components.List{datastore, api}
	add := func(declared component.Component, section string, byDefault bool, alsoReads ...string) {
		if !s.extensions.replaces(section) {
			list = append(list, underLease(s, declared, section, byDefault, alsoReads))
		}
	}

	managers, err := controllers.New(controllers.Options{
		Controllers: cfg.Controllers, Origin: origins, Defaults: cfg.Client, Added: s.extensions.Controllers,
		PodCIDRs: ifKnown(s, "podCIDRs", cfg.PodCIDRs), ServiceCIDRs: ifKnown(s, "serviceCIDRs", cfg.ServiceCIDRs),
		PKIDir: pkiDir(s), ScratchDir: s.Dir.Run(),
	})
	if len(s.extensions.Controllers) > 0 && s.extensions.replaces(controllers.Name) {
		return nil, errors.New("this program replaces the built-in controllers, so its Controllers would never run; pass them in controllers.Options.Added")
	}
	for _, manager := range managers {
		add(manager, "controllers", true)
	}
	add(scheduler.New(scheduler.Options{
		Scheduler: cfg.Scheduler, Origin: origins, Plugins: s.extensions.SchedulerPlugins, ScratchDir: s.Dir.Run(),
	}), "scheduler", true)
	add(simnodes.New(cfg.SimulatedNodes, origins), "simulatedNodes", cfg.SimulatedNodes.Count > 0)
	add(namespacesecurity.New(cfg.NamespaceSecurity, origins), "namespaceSecurity", false)
	add(addons.New(AddonsOptions(s)), "addons", cfg.Addons.Manifests != "" || len(cfg.Addons.Builtin) > 0, addonsAlsoRead(cfg)...)
	add(gpuextender.New(gpuextender.Options{
		GPUExtender: cfg.GPUExtender, Origins: origins, BindAddress: cfg.BindAddress, TLS: clusterTLS(s), RuntimeClass: cfg.Scheduler.GPURuntimeClass,
	}), "gpuExtender", false, gpuSections(cfg)...)
	add(rebalancer.New(rebalancer.Options{
		Rebalancer: cfg.Rebalancer, Origins: origins, Scheduler: cfg.Scheduler, Plugins: s.extensions.SchedulerPlugins,
	}), "rebalancer", false, "scheduler")
	list = append(list, newTunnel(s))
	add(nodeloadbalancer.New(nodeloadbalancer.Options{
		NodeLoadBalancer: cfg.NodeLoadBalancer, Origins: origins, MasterPorts: s.masterPorts,
	}), "nodeLoadBalancer", false)

	for _, declared := range s.extensions.Components {
		add(declared, "", true)
	}
	return list, err
}

// AddonsOptions is exported because the readiness check also asks what the add-ons should be.
func AddonsOptions(s *Spec) addons.Options {
	cfg := s.Config
	return addons.Options{
		Addons: cfg.Addons, Origins: cfg.Origin, Defaults: cfg.ClientArgs("", cfg.Client), StateDir: s.Dir.Run(),
		Endpoint: s.EndpointURL, ServiceCIDRs: cfg.ServiceCIDRs, PodCIDRs: cfg.PodCIDRs, ClusterDomain: cfg.ClusterDomain,
		ClusterUnknown: !s.HasKeys() && cfg.Endpoint == "" || !isKnown(s, "serviceCIDRs") || !isKnown(s, "podCIDRs"),
		Tunnel:         addons.TunnelEndpoint(cfg.Tunnel.Endpoint),
		Kubelets:       kubelets(s),
	}
}

// replaces reports whether the embedding program brings its own components for a section.
func (e Extensions) replaces(section string) bool {
	return (section == scheduler.Name || section == controllers.Name) &&
		slices.ContainsFunc(e.Components, func(declared component.Component) bool { return declared.Name == section })
}
