package plane

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/suggest"
	"github.com/master/master/pkg/config"
)

// ExpandNames replaces "api" by the components that it is short for. With an
// external etcd, that is the API server alone.
func ExpandNames(cfg *config.Config, names []string) []string {
	var expanded []string
	for _, name := range names {
		if name == "api" {
			if name = apiserver.Name; len(cfg.Etcd.Servers) == 0 {
				expanded = append(expanded, etcd.Name)
			}
		}
		expanded = append(expanded, name)
	}
	return expanded
}

// Runs reports whether the named component is one of the process's.
func (p *Plane) Runs(name string) bool { return slices.Contains(p.selected, name) }

func (p *Plane) selectComponents() error {
	cfg, catalog := p.Config, p.catalog()
	var known []string
	for _, entry := range catalog {
		if slices.Contains(known, entry.name) || entry.name == "api" || len(validation.IsDNS1123Label(entry.name)) > 0 {
			return fmt.Errorf("a component cannot be named %q: the name must be a DNS label that no other has", entry.name)
		}
		known = append(known, entry.name)
	}
	var errs []error
	names := func(field string, given []string) []string {
		given = ExpandNames(cfg, given)
		for _, name := range given {
			if !slices.Contains(known, name) {
				errs = append(errs, fmt.Errorf("%s: there is no component %q%s", cfg.Origin(field), name, suggest.Among(name, known)))
			}
		}
		return given
	}
	named, with, without := names("components", cfg.Components), names("with", cfg.With), names("without", cfg.Without)
	for _, entry := range catalog {
		added, removed := slices.Contains(with, entry.name), slices.Contains(without, entry.name)
		if added && removed {
			errs = append(errs, fmt.Errorf("%s: %s is in both with and without; remove one", cfg.Origin("without"), entry.name))
		}
		if !removed && (added || slices.Contains(named, entry.name) || len(named) == 0 && entry.byDefault) {
			p.selected = append(p.selected, entry.name)
		}
	}
	if len(errs) > 0 {
		return errors.Join(errs...)
	}
	return errors.Join(p.checkDependencies(), p.checkUnusedSettings(catalog))
}

func (p *Plane) checkDependencies() error {
	cfg := p.Config
	external := len(cfg.Etcd.Servers) > 0
	switch {
	case len(p.selected) == 0:
		return errors.New("no component is left to run; name at least one")
	case cfg.Kubeconfig != "" && (p.RunsAPIServer() || p.Runs(etcd.Name)):
		return errors.New("a process with --kubeconfig uses that API server, and runs neither apiserver nor etcd; remove one or the other")
	case external && p.Runs(etcd.Name):
		return errors.New("a process with --etcd-servers runs no etcd; remove one or the other")
	case p.RunsAPIServer() && !external && !p.Runs(etcd.Name):
		return errors.New("apiserver needs a datastore; start `api`, which includes etcd, or pass --etcd-servers")
	case !p.UsesOtherAPIServer():
		return nil
	}
	_, err := locked.LoadKubeconfig(string(cfg.Kubeconfig))
	if errors.Is(err, rest.ErrNotInCluster) {
		return fmt.Errorf("%s needs an API server; add `api`, or pass --kubeconfig", p.selected[len(p.selected)-1])
	}
	return err
}

// UsesOtherAPIServer reports whether the components work on a cluster whose API
// server runs elsewhere.
func (p *Plane) UsesOtherAPIServer() bool {
	return !p.RunsAPIServer() && !slices.Equal(p.selected, []string{etcd.Name})
}

// checkUnusedSettings looks at the components that do not run. Their part of a
// file may be meant for another process, but not a flag on this command line.
func (p *Plane) checkUnusedSettings(catalog []entry) error {
	var errs []error
	for _, entry := range catalog {
		// The etcd section also names an external one.
		if p.usesSettingsOf(p.settingsOwner(entry.name)) || entry.section == "" || entry.name == etcd.Name && p.RunsAPIServer() {
			continue
		}
		if slices.ContainsFunc(p.selected, func(name string) bool { return slices.Contains(borrowedSections(name), entry.section) }) {
			continue
		}
		switch origin := p.Config.Origin(entry.section); origin {
		case config.OriginDefault:
		case config.OriginCommandLine:
			errs = append(errs, fmt.Errorf("the command line configures %s, which is not among this process's components (%s); add it or remove its flags",
				entry.name, strings.Join(p.selected, ", ")))
		default:
			p.Notices = append(p.Notices, fmt.Sprintf("%s: these settings are not used, because %s does not run in this process", origin, entry.name))
		}
	}
	return errors.Join(errs...)
}
