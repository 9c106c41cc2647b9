// Package wiring turns a configuration into the list of components that one
// process runs. It starts nothing and writes nothing, so `master config view` and
// `master config validate` use it just as `master start` does.
package wiring

import (
	"errors"
	"slices"

	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
)

// ErrInvalidConfig matches an error that is due to the configuration.
var ErrInvalidConfig = errors.New("invalid configuration")

// Invalid makes err match ErrInvalidConfig, and leaves its message as it is.
func Invalid(err error) error { return configError{err} }

type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrInvalidConfig} }

// Extensions are what an embedding program adds. Package start explains them.
type Extensions struct {
	Components       []component.Component
	SchedulerPlugins frameworkruntime.Registry
	Controllers      []controllers.Controller
}

// Spec is what a process should run.
type Spec struct {
	// Given is the configuration as the user gave it. Config is a copy in which the flags
	// that affect several components have been lifted out of their args.
	Given, Config *config.Config
	Dir           datadir.Dir
	Addresses
	// Globals are the flags that upstream keeps once per process.
	Globals config.Args

	// Catalog has every component that this program can run, and Components has
	// the ones that this process runs.
	Catalog, Components components.List
	// Notices are things that the operator should know, but that stop nothing.
	Notices []string

	extensions Extensions
	selected   selection
	// etcdUnit names the split unit that runs etcd, and splitAPI is set if one runs the API server.
	etcdUnit string
	splitAPI bool
	// kept is the argument of Keeping.
	kept string
}

// Resolve returns what a configuration asks for, or the mistakes that refuse a start.
func Resolve(given *config.Config, dir datadir.Dir, extensions Extensions) (*Spec, error) {
	cfg := *given
	s := &Spec{Given: given, Config: &cfg, Dir: dir, extensions: extensions}
	if err := liftSettings(&cfg); err != nil {
		return nil, err
	}
	if err := s.useUnits(); err != nil {
		return nil, err
	}
	implyTunnelAgent(&cfg)

	// The components' settings depend on which components run. So the catalog is
	// listed twice: first to choose from it, and then with the final settings.
	choices, err := catalog(s)
	if err != nil {
		return nil, errors.Join(s.validate(), err)
	}
	var badSelection error
	s.selected, s.Notices, badSelection = selectComponents(&cfg, choices, s.splitAPI)
	lifted, badGlobals := liftProcessWide(&cfg, s.selected.hasSection)
	if err := errors.Join(badSelection, badGlobals, s.validate(), checkPorts(s), checkTunnel(s)); err != nil {
		return nil, err
	}
	s.Globals, s.Addresses = lifted.globals, resolveAddresses(&cfg)
	resolveTunnelEndpoint(s)
	s.Notices = append(s.Notices, notices(s)...)

	if s.Catalog, err = catalog(s); err != nil {
		return nil, err
	}
	for i, c := range s.Catalog {
		s.Catalog[i] = withMistake(c, lifted.mistakes[c.Section])
		if s.Runs(c.Name) {
			s.Components = append(s.Components, s.Catalog[i])
		}
	}
	return s, nil
}

// withMistake makes the component's Configure return mistake, unless mistake is nil.
func withMistake(c components.Component, mistake error) components.Component {
	if configure := c.Configure; mistake != nil {
		c.Configure = func() (components.Plan, error) {
			plan, _ := configure()
			return plan, mistake
		}
	}
	return c
}

// ApplyGlobals sets the process-wide flags, and then checks the components' Leases,
// which can be resolved only after those flags are set. Call it before configuring any
// component.
func (s *Spec) ApplyGlobals() error {
	if err := globals.Apply(s.Globals); err != nil {
		return err
	}
	return s.Components.CheckLeases()
}

// With returns the spec as it would be if the named component ran too.
func (s *Spec) With(name string) (*Spec, error) {
	if s.Runs(name) {
		return s, nil
	}
	cfg := *s.Given
	cfg.With = append(slices.Clone(cfg.With), name)
	cfg.Without = slices.DeleteFunc(ExpandNames(&cfg, cfg.Without), func(other string) bool { return other == name })
	return s.WithConfig(&cfg)
}

// WithConfig returns the spec of the same program and directory for another configuration.
func (s *Spec) WithConfig(cfg *config.Config) (*Spec, error) {
	next, err := Resolve(cfg, s.Dir, s.extensions)
	if err == nil && s.kept != "" {
		next = next.Keeping(s.kept)
	}
	return next, err
}

// Runs reports whether the process runs the named component.
func (s *Spec) Runs(name string) bool { return s.selected.runs(name) }

// RunsEtcd reports whether the process runs the embedded etcd.
func (s *Spec) RunsEtcd() bool { return s.Runs(etcd.Name) }

// RunsAPIServer reports whether the process runs the API server.
func (s *Spec) RunsAPIServer() bool { return s.Runs(apiserver.Name) }

// HasKeys reports whether the process has the cluster's keys. It has them if the API server
// runs in it, or in a unit that was split from it.
func (s *Spec) HasKeys() bool { return s.RunsAPIServer() || s.splitAPI }

// UsesOtherAPIServer reports whether the process's components use an API server whose
// keys the process lacks.
func (s *Spec) UsesOtherAPIServer() bool { return !s.splitAPI && s.selected.usesOtherAPIServer() }

// HoldsData reports whether the process stores the cluster's data, or decides its format.
func (s *Spec) HoldsData() bool { return s.HasKeys() || s.RunsEtcd() }

// CanCluster reports whether the process can be one of several masters.
func (s *Spec) CanCluster() bool { return s.RunsAPIServer() && s.RunsEtcd() }

// SharedSettings returns the settings on which several masters must agree.
func (s *Spec) SharedSettings() map[string]string {
	return membership.SharedSettings(s.Config, s.EndpointURL, s.Globals, s.Components.Leases())
}

// PKI is the directory of the process's keys and certificates.
func (s *Spec) PKI() pki.Store { return pki.Store(s.Dir.PKI()) }

// Issuer issues the components' credentials. It needs the cluster's keys.
func (s *Spec) Issuer() credentials.Issuer {
	issuer := credentials.Issuer{Dir: s.Dir, Lifetime: s.Config.Certificates.Lifetime, ServerURL: s.ServerURL(), Hosts: s.Hosts, Components: s.Components}
	if s.UsesEtcdUnit() {
		issuer.Others = []pki.Leaf{membership.ClientLeaf(), membership.PeerLeaf(s.Advertised.String())}
	}
	return issuer
}
