package wiring

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/kube/clientconfig"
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

// selection holds the components that a process runs.
type selection components.List

func (s selection) runs(name string) bool { return components.List(s).Has(name) }

// hasSection reports whether a section configures a component that runs.
func (s selection) hasSection(section string) bool {
	return slices.ContainsFunc(s, func(c components.Component) bool { return c.Section == section })
}

func (s selection) usesOtherAPIServer() bool {
	return !s.runs(apiserver.Name) && !slices.Equal(components.List(s).Names(), []string{etcd.Name})
}

// selectComponents applies the configuration's components, with and without to the catalog.
func selectComponents(cfg *config.Config, catalog components.List, splitAPI bool) (selected selection, notices []string, err error) {
	known := catalog.Names()
	for i, name := range known {
		if slices.Contains(known[:i], name) || name == "api" || len(validation.IsDNS1123Label(name)) > 0 {
			return nil, nil, fmt.Errorf("a component cannot be named %q: the name must be a DNS label that no other has", name)
		}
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
	for _, c := range catalog {
		added, removed := slices.Contains(with, c.Name), slices.Contains(without, c.Name)
		if added && removed {
			errs = append(errs, fmt.Errorf("%s: %s is in both with and without; remove one", cfg.Origin("without"), c.Name))
		}
		if !removed && (added || slices.Contains(named, c.Name) || len(named) == 0 && c.Default) {
			selected = append(selected, c)
		}
	}
	if len(errs) > 0 {
		return selected, nil, errors.Join(errs...)
	}
	notices, unused := selected.checkUnusedSettings(cfg, catalog)
	return selected, notices, errors.Join(selected.checkDependencies(cfg, splitAPI), unused)
}

func (s selection) checkDependencies(cfg *config.Config, splitAPI bool) error {
	external := len(cfg.Etcd.Servers) > 0
	switch {
	case len(s) == 0 && !splitAPI:
		return errors.New("no component is left to run; name at least one")
	case cfg.Kubeconfig != "" && (s.runs(apiserver.Name) || s.runs(etcd.Name)):
		return errors.New("a process with --kubeconfig uses that API server, and runs neither apiserver nor etcd; remove one or the other")
	case external && s.runs(etcd.Name):
		return errors.New("a process with --etcd-servers runs no etcd; remove one or the other")
	case s.runs(apiserver.Name) && !external && !s.runs(etcd.Name):
		return errors.New("apiserver needs a datastore; start `api`, which includes etcd, pass --etcd-servers, or run `master split etcd` first")
	case splitAPI || !s.usesOtherAPIServer():
		return nil
	}
	_, err := clientconfig.LoadKubeconfig(string(cfg.Kubeconfig))
	if errors.Is(err, rest.ErrNotInCluster) {
		return fmt.Errorf("%s needs an API server; add `api`, or pass --kubeconfig", s[len(s)-1].Name)
	}
	return err
}

// checkUnusedSettings looks at the settings of the components that do not run. In
// a file they may be meant for another process, so they get a notice. On the
// command line they are a mistake.
func (s selection) checkUnusedSettings(cfg *config.Config, catalog components.List) (notices []string, err error) {
	skipped := sets.New("")
	for _, c := range s {
		skipped.Insert(c.Section).Insert(c.AlsoReads...)
	}
	if s.runs(apiserver.Name) {
		skipped.Insert("etcd") // that section also names an external etcd
	}
	var errs []error
	for _, c := range catalog {
		if skipped.Has(c.Section) {
			continue
		}
		skipped.Insert(c.Section)
		switch origin := cfg.Origin(c.Section); origin {
		case config.OriginDefault:
		case config.OriginCommandLine:
			errs = append(errs, fmt.Errorf("the command line configures %s, which is not among this process's components (%s); add it or remove its flags",
				c.Name, strings.Join(components.List(s).Names(), ", ")))
		default:
			notices = append(notices, fmt.Sprintf("%s: these settings are not used, because %s does not run in this process", origin, c.Name))
		}
	}
	return notices, errors.Join(errs...)
}
