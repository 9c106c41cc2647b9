// Package controllers provides the components that run kube-controller-manager's
// controllers: the main component, and one for each group.
//
// Master makes them from the configuration's controllers section. To run a [Controller]
// of your own among them, pass it in start.Options.Controllers. To configure them in
// code instead, pass the result of [New] in start.Options.Components, where it replaces
// the built-in components.
//
// The package assembles the controllers from upstream's exported functions instead of
// calling app.Run, which drops the transport that carries the fence and does not notice
// a controller that stops.
package controllers

import (
	"slices"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/pki/nodecerts"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the main component's name. A group's is "controllers-GROUP".
const Name = "controllers"

// Options configure the controllers, those in groups included.
type Options struct {
	// Controllers has the same meaning as in a configuration file.
	config.Controllers
	// Added run beside upstream's controllers.
	Added []Controller
	// Defaults are the configuration's top-level client and Lease settings.
	Defaults config.Client

	// PodCIDRs, if set, are divided among the nodes, avoiding ServiceCIDRs.
	PodCIDRs, ServiceCIDRs []string
	// PKIDir is the pki directory of the cluster's data directory. Without it, the
	// controllers that sign certificates and tokens run only if Args name their keys.
	PKIDir string
	// ScratchDir is where the controllers may create files. Empty means upstream's
	// default places.
	ScratchDir string
	// Origin, if set, says where a field was set, as [config.Config.Origin] does.
	// Error messages and `master config view` show it.
	Origin func(field string) string
}

// New returns the main component, followed by one for each group. It fails if a
// group names an unknown controller, or an added controller is invalid.
func New(o Options) ([]component.Component, error) {
	m := manager{Options: o, origins: o.Origin, registry: o.Added}
	if err := m.registry.validate(); err != nil {
		return nil, err
	}
	var err error
	if m.groups, err = m.readGroups(); err != nil {
		return nil, err
	}
	// The components share one user, so each declares the rights of them all.
	rules := slices.Concat(nodecerts.Rules(), m.registry.rules())
	all := []component.Component{{Name: Name, User: user.KubeControllerManager, Rules: rules, Configure: m.configureMain}}
	for _, g := range m.groups {
		all = append(all, component.Component{
			Name: g.name, User: user.KubeControllerManager, Rules: rules,
			Configure: func() (component.Plan, error) { return m.configureGroup(g) },
		})
	}
	return all, nil
}
