package controllers

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"

	"github.com/master/master/internal/pki/nodecerts"
)

// registry holds the added controllers. Its name lookups also cover upstream's controllers.
type registry []Controller

func (r registry) validate() error {
	var errs []error
	for i, added := range r {
		if _, taken := r[:i].canonical(added.Name); taken || added.Name == nodecerts.Name || len(validation.IsDNS1123Label(added.Name)) > 0 {
			errs = append(errs, fmt.Errorf("a controller cannot be named %q: the name must be a DNS label that no other has", added.Name))
		} else if added.New == nil {
			errs = append(errs, fmt.Errorf("the controller %s has no New function", added.Name))
		}
	}
	return errors.Join(errs...)
}

func (r registry) rules() (rules []rbacv1.PolicyRule) {
	for _, added := range r {
		rules = append(rules, added.Rules...)
	}
	return rules
}

func (r registry) isAdded(name string) bool {
	return slices.ContainsFunc(r, func(added Controller) bool { return added.Name == name })
}

// names lists every controller.
func (r registry) names() []string {
	names := app.KnownControllers()
	for _, added := range r {
		names = append(names, added.Name)
	}
	return names
}

// canonical returns the controller that a name or an alias stands for.
func (r registry) canonical(name string) (controller string, known bool) {
	if controller, known = app.ControllerAliases()[name]; known {
		return controller, true
	}
	return name, slices.Contains(r.names(), name)
}

// enabledBy lists the controllers that a value of --controllers turns on.
func (r registry) enabledBy(flag []string) sets.Set[string] {
	choices := make([]string, len(flag))
	for i, choice := range flag {
		name, off := strings.CutPrefix(choice, "-")
		if choices[i], _ = r.canonical(name); off {
			choices[i] = "-" + choices[i]
		}
	}
	enabled, offByDefault := sets.New[string](), sets.NewString(app.ControllersDisabledByDefault()...)
	for _, name := range r.names() {
		if genericapp.IsControllerEnabled(name, offByDefault, choices) {
			enabled.Insert(name)
		}
	}
	return enabled
}
