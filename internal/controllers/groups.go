package controllers

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/names"

	"github.com/master/master/internal/suggest"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// inseparable lists the sets of controllers that share state in memory. The
// migrator reads the garbage collector's caches, and crashes without them.
var inseparable = [][]string{{names.GarbageCollectorController, names.StorageVersionMigratorController}}

// Group is a configured group, with its controllers checked.
type Group struct {
	// Name is its component's name.
	Name string
	// Section and Origin say where it is in the configuration.
	Section, Origin string
	DisabledInStock bool

	// named are the controllers that the user named, and members also has those
	// that must stay with them.
	named, members []string
	settings       config.Args
}

// ReadGroups checks the groups of a configuration.
func ReadGroups(cfg *config.Config) ([]Group, error) {
	var groups []Group
	var errs []error
	owners := map[string]string{}
	for i, given := range cfg.Controllers.Groups {
		section := fmt.Sprintf("controllers.groups[%d]", i)
		group := Group{
			Name: Name + "-" + given.Name, Section: section, Origin: cfg.Origin(section),
			DisabledInStock: given.DisabledInStock, settings: cfg.ClientArgs(section, given.Client),
		}
		for j, name := range given.Controllers {
			origin := cfg.Origin(fmt.Sprintf("%s.controllers[%d]", section, j))
			controller, known := canonical(name)
			if !known {
				errs = append(errs, fmt.Errorf("%s: there is no controller %q%s", origin, name, suggest.Among(name, app.KnownControllers())))
				continue
			}
			if owner := owners[controller]; owner != "" && owner != given.Name {
				errs = append(errs, fmt.Errorf("%s: the group %s has %s already, or one that must stay with it; name it in one group only", origin, owner, controller))
				continue
			}
			group.named = append(group.named, controller)
			for _, member := range withCompanions(controller) {
				owners[member], group.members = given.Name, append(group.members, member)
			}
		}
		groups = append(groups, group)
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

// flags are the main component's, with a Lease of the group's own.
func (g Group) flags(main config.Args) config.Args {
	return main.Without("enable-leader-migration", "leader-migration-config").
		Override(flags.Defaults("leader-elect-resource-name", "master-"+g.Name)).
		Override(g.settings)
}
