package split

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/components/tunnel"
	"github.com/master/master/internal/files/bundle"
	"github.com/master/master/internal/files/suggest"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/wiring"
)

// unit holds the state of one split while its files are generated.
type unit struct {
	Request
	// running is the master's spec, and spec is the same with the component in it.
	running, spec *wiring.Spec
	component     components.Component
	plan          components.Plan
	// etcdURL is set if the same command writes the unit of the etcd that an API server will use.
	etcdURL string

	record units.Unit
	files  *bundle.Builder
	// certificates are yet to be issued, by the name of their file.
	certificates map[string]pki.Leaf
	grants       []rbac.Grant
	// folders are those outside its directory that the unit reads.
	folders     []string
	lost, notes []string
}

func newUnit(running *wiring.Spec, request Request) *unit {
	return &unit{
		Request: request, running: running, files: bundle.NewBuilder(request.Dir), certificates: map[string]pki.Leaf{},
		record: units.Unit{Component: request.Component, Stock: request.Stock, Dir: request.Dir},
	}
}

// write generates the unit's files, and changes nothing.
func (u *unit) write(ctx context.Context) error {
	if err := u.configure(ctx); err != nil {
		return err
	}
	switch {
	case u.Component == etcd.Name:
		return u.writeEtcd()
	case u.Component == apiserver.Name:
		return u.writeAPIServer()
	case u.Address != "" || u.Port != 0:
		return fmt.Errorf("--address and --port are for etcd and apiserver; the unit of %s runs on any host", u.Component)
	case !u.plan.Client.Election.LeaderElect:
		return errors.New(u.Component + " has leader election off, so two copies would both work; turn it on and reload first")
	}
	write := u.writeOurs
	if u.Stock {
		write = u.writeStock
	}
	if err := write(); err != nil {
		return err
	}
	u.grants = slices.Insert(slices.Clone(u.plan.Grants), 1, u.processGrant())
	return u.addCredentials()
}

// configure finds the component, whether or not the master runs it now.
func (u *unit) configure(ctx context.Context) (err error) {
	switch {
	case !u.running.Catalog.Has(u.Component):
		return fmt.Errorf("there is no component %q%s", u.Component, suggest.Among(u.Component, u.running.Catalog.Names()))
	case u.Component == tunnel.Name:
		return errors.New("tunnel serves only the API server of its own process, so it cannot move to a unit; run it on every master")
	case u.Component == etcd.Name:
		if err := u.checkEtcdIsEmbedded(); err != nil {
			return err
		}
	}
	// The component is added to the spec, because process-wide flags are collected
	// only from the components that run.
	if u.spec, err = u.running.With(u.Component); err != nil {
		return err
	}
	u.component, _ = u.spec.Components.Find(u.Component)
	u.plan, err = u.component.TryConfigure(ctx)
	return err
}

// name gives the unit its service's name, and one that tells it from other units with that service.
func (u *unit) name(service string) {
	u.record.Service, u.record.Name = service, service+"-"+rand.String(5)
}

// finishRecord adds the record to the unit's files, and returns it.
func (u *unit) finishRecord() units.Unit {
	u.record.Files = slices.Sorted(slices.Values(slices.Concat(u.files.Files.Names(), slices.Collect(maps.Keys(u.certificates)), []string{units.FileName})))
	u.record.Authorities = u.spec.PKI().SigningKeyIDs()
	u.files.Add(units.FileName, u.record.Encode())
	return u.record
}

func (u *unit) path(name string) string { return filepath.Join(u.Dir, name) }
