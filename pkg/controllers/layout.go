package controllers

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	managerconfig "k8s.io/controller-manager/config"
	"k8s.io/controller-manager/pkg/leadermigration"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// layout says which controllers this configuration puts under which Lease.
type layout struct {
	flags   config.Args
	options *options.KubeControllerManagerOptions

	// elects is false when the main component has no Lease.
	elects bool
	main   share
	groups map[string]share
	// migrated holds the controllers that a LeaderMigrationConfiguration runs under the
	// migration Lease.
	migrated share
}

// layOut reads the settings and files afresh.
func (m manager) layOut() (*layout, error) {
	l := &layout{flags: m.flags(), groups: map[string]share{}}
	var err error
	l.options, err = parse(l.flags, m.registry.names())
	main, leaseErr := clientconfig.Resolve(Name, m.defaults(), l.flags)
	if err := errors.Join(err, leaseErr, flags.CheckFiles(m.Args)); err != nil {
		return nil, err
	}
	l.elects = main.Election.LeaderElect
	enabled := m.registry.enabledBy(l.options.Generic.Controllers)
	remaining := enabled.Clone()
	var errs []error
	for _, g := range m.groups {
		own, err := clientconfig.Resolve(g.name, m.defaults(), g.flags(l.flags))
		if err == nil && (!own.Election.LeaderElect || !l.elects) {
			err = errors.New("a group needs leader election, for itself and for controllers; turn it on")
		}
		for _, name := range g.named {
			if !enabled.Has(name) {
				err = errors.Join(err, fmt.Errorf("%s is disabled; enable it with the flag --controllers, or take it out of the group", name))
			}
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", g.origin, err))
		}
		l.groups[g.name] = newShare(own.Election.ResourceNamespace, own.Election.ResourceName, enabled.Intersection(sets.New(g.controllers...)))
		remaining.Delete(g.controllers...)
	}
	errs = append(errs, l.migrate(m.registry, main, enabled, remaining))
	l.main = newShare(main.Election.ResourceNamespace, main.Election.ResourceName, remaining)
	return l, errors.Join(append(errs, l.checkLeases())...)
}

// migrate takes out of remaining what a LeaderMigrationConfiguration names.
func (l *layout) migrate(registry registry, main clientconfig.Settings, enabled, remaining sets.Set[string]) error {
	const us = "kube-controller-manager"
	given := l.flags.Only("enable-leader-migration", "leader-migration-config")
	var generic managerconfig.GenericControllerManagerConfiguration
	if err := l.options.Generic.LeaderMigration.ApplyTo(&generic); err != nil {
		file, _ := given.Last("leader-migration-config")
		return fmt.Errorf("%s: %s: %w", file.Origin, file, err)
	}
	if !generic.LeaderMigrationEnabled {
		return flags.Refuse(given.Only("leader-migration-config"), "it needs enable-leader-migration=true")
	}
	if !l.elects {
		return flags.Refuse(given, "it needs leader election")
	}
	filter := leadermigration.NewLeaderMigrator(&generic.LeaderMigration, us).FilterFunc
	var errs []error
	refuse := func(format string, values ...any) {
		errs = append(errs, fmt.Errorf("%s: leader migration: "+format, append([]any{given[0].Origin}, values...)...))
	}
	migrated := sets.New[string]()
	for _, entry := range generic.LeaderMigration.ControllerLeaders {
		name, known := registry.canonical(entry.Name)
		switch {
		case name != entry.Name:
			// The stock program would not match the alias, and would run the controller under its
			// main Lease.
			refuse("%s is an alias; write %s", entry.Name, name)
		case !known && entry.Component == us:
			refuse("there is no controller %q%s", name, suggest.Among(name, registry.names()))
		case enabled.Has(name) && !remaining.Has(name):
			refuse("%s is in a group too; name it in one place", name)
		case enabled.Has(name) && filter(name) == leadermigration.ControllerMigrated:
			migrated.Insert(name)
		}
		for _, companion := range withCompanions(name) {
			if enabled.Has(companion) && filter(companion) != filter(name) {
				refuse("%s must stay with %s; list both alike", companion, name)
			}
		}
		remaining.Delete(name)
	}
	l.migrated = newShare(main.Election.ResourceNamespace, generic.LeaderMigration.LeaderName, migrated)
	return errors.Join(errs...)
}

// additionalLeases returns the Leases that the main component acquires besides its own.
func (l *layout) additionalLeases() []cache.ObjectName {
	var leases []cache.ObjectName
	for _, group := range l.groups {
		leases = append(leases, group.lease())
	}
	if l.migrated.Lease != "" {
		leases = append(leases, l.migrated.lease())
	}
	return leases
}

func (l *layout) checkLeases() error {
	seen := sets.New(l.main.lease())
	for _, lease := range l.additionalLeases() {
		if seen.Has(lease) {
			return fmt.Errorf("two sets of controllers have the Lease %s; give one another name", lease)
		}
		seen.Insert(lease)
	}
	return nil
}
