// Package plane turns a configuration into the components of one process. It
// decides which run, and gives each its settings and credentials, without
// starting anything: `master config view` and `validate` use it as `start` does.
package plane

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"

	"go.uber.org/zap"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// StatusName is in the certificate of every status port, and is the only name in
// a split unit's, which so cannot pass for the API server. Scrapers verify it.
const StatusName = "master-status"

// Extensions are what an embedding program adds.
type Extensions struct {
	Components       []component.Component
	SchedulerPlugins frameworkruntime.Registry
}

// Plane is a resolved configuration.
type Plane struct {
	// Config is a copy of the one given, with process-wide arguments lifted out
	// of the components' args.
	Config *config.Config
	// Given is the configuration before anything was lifted out of it.
	Given *config.Config
	Dir   datadir.Dir
	Addresses
	// Globals are the flags that upstream keeps per process.
	Globals config.Args
	// Parts are the components to run, each after its dependencies.
	Parts []Part
	// Notices are things that the operator should know, and that stop nothing.
	Notices []string

	extensions Extensions
	groups     []controllers.Group
	selected   []string
	// badGlobals holds, by component, the mistake in its process-wide arguments.
	badGlobals map[string]error
}

// Part is one component of a plane.
type Part struct {
	Name      string
	DependsOn []string
	// Locked is set for a component that works under a Lease.
	Locked *locked.Component
	// Describe returns its final settings, and the files that they come from.
	Describe func() (settings config.Args, files []string, err error)
	// Verify reports the mistakes that would put it in Backoff.
	Verify func(ctx context.Context) error
	// Run is one attempt.
	Run func(ctx context.Context, attempt *supervisor.Attempt, runtime Runtime) error
}

// Runtime is what a running process lends its components.
type Runtime struct {
	locked.Host
	EtcdLog *zap.Logger
	// Join answers masters that ask to join this one, on the API server's port.
	Join http.Handler
	// OnStorage is told why etcd refuses writes, and nil once it does not.
	OnStorage func(error)
}

// Resolve reports the mistakes that refuse a start. It writes nothing.
func Resolve(cfg *config.Config, dir datadir.Dir, extensions Extensions) (*Plane, error) {
	lifted := *cfg
	p := &Plane{Config: &lifted, Given: cfg, Dir: dir, extensions: extensions, badGlobals: map[string]error{}}
	if err := p.liftSettings(); err != nil {
		return nil, err
	}
	var badGroups error
	p.groups, badGroups = controllers.ReadGroups(p.Config)
	if badGroups != nil {
		return nil, errors.Join(p.Config.Validate(), badGroups)
	}
	if err := errors.Join(p.selectComponents(), p.liftGlobals(), p.liftLogging(), p.Config.Validate(), p.checkExtenderPort()); err != nil {
		return nil, err
	}
	p.resolveAddresses()
	p.Notices = append(p.Notices, p.unusedStorageSettings()...)
	for _, entry := range p.catalog() {
		if p.Runs(entry.name) {
			p.Parts = append(p.Parts, entry.build())
		}
	}
	return p, nil
}

// Adopt makes the plane's globals the process's, and then reports the mistakes
// that refuse a start and depend on them. Call it before using any part.
func (p *Plane) Adopt() error {
	if err := globals.Apply(p.Globals); err != nil {
		return err
	}
	return p.checkLeases()
}

// PKI is the process's keys and certificates.
func (p *Plane) PKI() pki.Store { return pki.Store(p.Dir.PKI()) }

// RunsAPIServer reports whether the cluster is this process's own, so that it
// has the cluster's keys.
func (p *Plane) RunsAPIServer() bool { return p.Runs(apiserver.Name) }

// checkLeases refuses two components on one Lease, of which one would never run.
func (p *Plane) checkLeases() error {
	holders := map[string]string{}
	for _, part := range p.Parts {
		if part.Locked == nil {
			continue
		}
		_, settings, err := part.Locked.Plan()
		if err != nil || !settings.Election.LeaderElect {
			continue
		}
		lease := settings.Election.ResourceNamespace + "/" + settings.Election.ResourceName
		if other, taken := holders[lease]; taken {
			return fmt.Errorf("%s and %s both have the Lease %s; give one another resourceName", other, part.Name, lease)
		}
		holders[lease] = part.Name
	}
	return nil
}

// Verify reports every component's own mistakes. The credentials must exist.
func (p *Plane) Verify(ctx context.Context) error {
	var errs []error
	for _, part := range p.Parts {
		if err := part.Verify(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", part.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Units returns the parts for the supervisor.
func (p *Plane) Units(runtime Runtime) []supervisor.Unit {
	units := make([]supervisor.Unit, len(p.Parts))
	for i, part := range p.Parts {
		units[i] = supervisor.Unit{
			Name: part.Name, DependsOn: part.DependsOn, Revision: part.revision(),
			Run: func(ctx context.Context, attempt *supervisor.Attempt) error { return part.Run(ctx, attempt, runtime) },
		}
	}
	return units
}

// revision changes when what the part would do changes, and not when a setting
// only moves to another line.
func (part Part) revision() string {
	settings, files, err := part.Describe()
	if err != nil {
		return "invalid"
	}
	digest := sha256.New()
	for _, arg := range settings {
		fmt.Fprintf(digest, "%q", arg)
	}
	for _, file := range files {
		content, _ := os.ReadFile(file) // a missing file is a change too
		fmt.Fprintf(digest, "%q", content)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
