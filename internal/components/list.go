package components

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/supervisor"
)

// List holds components, each after its dependencies.
type List []Component

// Find returns the named component.
func (l List) Find(name string) (Component, bool) {
	if i := slices.IndexFunc(l, func(c Component) bool { return c.Name == name }); i >= 0 {
		return l[i], true
	}
	return Component{}, false
}

// Has reports whether the named component is in the list.
func (l List) Has(name string) bool {
	_, found := l.Find(name)
	return found
}

// Names lists the components' names in order.
func (l List) Names() []string {
	names := make([]string, len(l))
	for i, c := range l {
		names[i] = c.Name
	}
	return names
}

// Files lists the files that the components read.
func (l List) Files() []string {
	var files []string
	for _, c := range l {
		plan, _ := c.TryConfigure(context.Background()) // the component's attempts report its mistakes
		files = append(files, plan.Files...)
	}
	return files
}

// Leases returns, by component, the Lease of each one that is of a kind to have
// one and can be configured. The name is empty when election is off.
func (l List) Leases() map[string]cache.ObjectName {
	leases := map[string]cache.ObjectName{}
	for _, c := range l {
		if !c.HasLease() {
			continue
		}
		if plan, err := c.TryConfigure(context.Background()); err == nil && plan.Client.Election.LeaderElect {
			leases[c.Name] = plan.Client.Lease()
		} else if err == nil {
			leases[c.Name] = cache.ObjectName{}
		}
	}
	return leases
}

// CheckLeases refuses two components on one Lease, since one would never run.
func (l List) CheckLeases() error {
	leases, holders := l.Leases(), map[cache.ObjectName]string{}
	for _, c := range l {
		lease := leases[c.Name]
		if other, taken := holders[lease]; taken && lease.Name != "" {
			return fmt.Errorf("%s and %s both have the Lease %s; give one another resourceName", other, c.Name, lease)
		}
		holders[lease] = c.Name
	}
	return nil
}

// Verify reports every component's own mistakes. The credentials must exist.
func (l List) Verify(ctx context.Context) error {
	var errs []error
	for _, c := range l {
		if err := c.verify(ctx); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", c.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Supervised returns the components in the form that the supervisor runs. Their
// revisions are left empty, because each attempt reports its own.
func (l List) Supervised(host Host) []supervisor.Component {
	supervised := make([]supervisor.Component, len(l))
	for i, c := range l {
		supervised[i] = supervisor.Component{Name: c.Name, DependsOn: c.DependsOn, Run: func(ctx context.Context, attempt *supervisor.Attempt) error {
			return c.run(ctx, attempt, host)
		}}
	}
	return supervised
}
