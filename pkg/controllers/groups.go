package controllers

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// inseparable lists the sets of controllers that share state in memory. The
// migrator reads the garbage collector's caches, and crashes without them.
var inseparable = [][]string{{names.GarbageCollectorController, names.StorageVersionMigratorController}}

// group is a configured group whose controllers have been checked.
type group struct {
	// name is its component's name.
	name            string
	origin          string
	disabledInStock bool
	// named are the controllers that the user named. controllers also has those
	// that must run with them.
	named, controllers []string
	settings           config.Args
}

func (m manager) readGroups() ([]group, error) {
	var groups []group
	var errs []error
	owners := map[string]string{}
	for i, given := range m.Groups {
		section := fmt.Sprintf("controllers.groups[%d]", i)
		g := group{
			name: Name + "-" + given.Name, origin: m.origins.Of(section),
			disabledInStock: given.DisabledInStock, settings: m.origins.ClientArgs(section, given.Client),
		}
		for j, name := range given.Controllers {
			origin := m.origins.Of(fmt.Sprintf("%s.controllers[%d]", section, j))
			controller, known := m.registry.canonical(name)
			if !known {
				errs = append(errs, fmt.Errorf("%s: there is no controller %q%s", origin, name, suggest.Among(name, m.registry.names())))
				continue
			}
			if owner := owners[controller]; owner != "" && owner != given.Name {
				errs = append(errs, fmt.Errorf("%s: the group %s has %s already, or one that must stay with it; name it in one group only", origin, owner, controller))
				continue
			}
			g.named = append(g.named, controller)
			for _, companion := range withCompanions(controller) {
				owners[companion], g.controllers = given.Name, append(g.controllers, companion)
			}
		}
		groups = append(groups, g)
	}
	return groups, errors.Join(errs...)
}

func withCompanions(controller string) []string {
	for _, set := range inseparable {
		if slices.Contains(set, controller) {
			return set
		}
	}
	return []string{controller}
}

// flags returns the main component's flags, with the group's own Lease and settings.
func (g group) flags(main config.Args) config.Args {
	return main.Without("enable-leader-migration", "leader-migration-config").
		Override(flags.Defaults("leader-elect-resource-name", "master-"+g.name)).
		Override(g.settings)
}
