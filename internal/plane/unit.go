package plane

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/suggest"
	"github.com/master/master/pkg/config"
)

// Movable is a component that can go to a unit of its own.
type Movable struct {
	Part
	// Sections are the top-level keys of the configuration that it reads.
	Sections []string
	// Position is its place among all components.
	Position int
}

// Movable finds a component by name, whether or not it runs here.
func (p *Plane) Movable(name string) (Movable, error) {
	var names []string
	// Groups come last, so that adding one moves no other component.
	catalog := p.catalog()
	slices.SortStableFunc(catalog, func(a, b entry) int { return p.groupRank(a.name) - p.groupRank(b.name) })
	for i, entry := range catalog {
		if names = append(names, entry.name); entry.name != name {
			continue
		}
		section, _, _ := strings.Cut(entry.section, ".")
		movable := Movable{Part: entry.build(), Sections: append([]string{section}, borrowedSections(name)...), Position: i}
		if movable.Locked == nil {
			return movable, fmt.Errorf("%s has no Lease, and stays with the data directory; split the other components instead", name)
		}
		return movable, nil
	}
	return Movable{}, fmt.Errorf("there is no component %q%s", name, suggest.Among(name, names))
}

func (p *Plane) groupRank(name string) int {
	return slices.IndexFunc(p.groups, func(group controllers.Group) bool { return group.Name == name })
}

// Running returns the plane as it would be with the named component added, so
// that its process-wide arguments are lifted like the others'.
func (p *Plane) Running(name string) (*Plane, error) {
	if _, err := p.Movable(name); err != nil || p.Runs(name) {
		return p, err
	}
	cfg := *p.Given
	cfg.With = append(slices.Clone(cfg.With), name)
	cfg.Without = slices.DeleteFunc(slices.Clone(cfg.Without), func(other string) bool { return other == name })
	return Resolve(&cfg, p.Dir, p.extensions)
}

// UnitConfig returns this plane's configuration with what was lifted out of the
// named component's args, or implied by running the API server, put back.
func (p *Plane) UnitConfig(name string) (config.Config, error) {
	cfg := *p.Config
	cfg.FeatureGates = map[string]bool{}
	for _, arg := range p.Globals.Only("feature-gates") {
		gate, value, _ := strings.Cut(arg.Value, "=")
		cfg.FeatureGates[gate], _ = strconv.ParseBool(value) // Resolve has checked it
	}
	cfg.Endpoint = strings.TrimPrefix(p.EndpointURL, "https://")
	others := p.Globals.Without("feature-gates")
	unit, err := p.ControllersUnit(name)
	switch p.settingsOwner(name) {
	case scheduler.Name:
		cfg.Scheduler.Args = cfg.Scheduler.Args.Override(others)
	case controllers.Name:
		cfg.Controllers.Args = cfg.Controllers.Args.Without(unit.UnusedKeys...).Override(unit.Files).Override(others)
	}
	return cfg, err
}
