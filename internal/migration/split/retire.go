package split

import (
	"context"
	"fmt"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/wiring"
)

// Retired is the answer to `master retire`.
type Retired struct {
	// Notes are what the operator should know.
	Notes []string `json:"notes,omitempty"`
}

// Retire takes away a unit's rights and its place in etcd, and deletes the records of the
// unit and its certificates. It can be repeated after a failure.
func (s *Splitter) Retire(ctx context.Context, name string) (Retired, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	spec := s.Spec()
	if !spec.HasKeys() {
		return Retired{}, errNoKeys
	}
	recorded, err := spec.Units().List()
	if err != nil {
		return Retired{}, err
	}
	found := recorded.Where(func(unit units.Unit) bool { return unit.Name == name })
	if len(found) == 0 {
		return Retired{}, fmt.Errorf("this master has no unit %q", name)
	}
	unit := found[0]
	last := len(recorded.Of(unit.Component)) == 1
	if err := checkUnused(spec, unit, recorded); err != nil {
		return Retired{}, err
	}
	notes, err := s.withdraw(ctx, spec, unit, last)
	if err != nil {
		return Retired{}, err
	}
	if err := spec.Units().Remove(unit); err != nil {
		return Retired{}, err
	}
	return Retired{Notes: notes}, s.SyncGateway(ctx)
}

// checkUnused fails if the cluster may depend on the unit of etcd or of the API server.
func checkUnused(spec *wiring.Spec, unit units.Unit, recorded units.List) error {
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	apiServers := recorded.Of(apiserver.Name)
	direct := apiServers.Where(func(unit units.Unit) bool { return unit.GatewayURL == "" })
	switch isEtcd := unit.Component == etcd.Name; {
	case isEtcd && !spec.OwnsEtcd():
		return fmt.Errorf("the master uses etcd.servers, so the unit %s may hold the cluster's data; it is now yours to manage", unit)
	case isEtcd && (spec.UsesEtcdUnit() || metadata.EtcdUnit != ""), unit.Component == apiserver.Name && spec.UsesAPIServerUnit() && len(apiServers) == 1:
		return fmt.Errorf("the cluster depends on the unit %s; to fold it back, take %s out of `without` and reload the master", unit, unit.Component)
	case isEtcd && len(direct) > 0:
		return fmt.Errorf("the unit %s keeps its data in this etcd; retire that unit first", direct[0])
	}
	return nil
}

// withdraw undoes what the cluster was given for a unit. last is set if its component has no other.
func (s *Splitter) withdraw(ctx context.Context, spec *wiring.Spec, unit units.Unit, last bool) (notes []string, err error) {
	switch component := unit.Component; {
	case component == etcd.Name:
		return nil, s.Members.RemoveUnit(ctx, unit.PeerURL)
	case component == apiserver.Name:
		return nil, nil
	case !last:
		return []string{"The rights of " + component + " stay, because it has another unit."}, nil
	case spec.Runs(component):
		return nil, rbac.Revoke(ctx, s.Admin, func(grant string) bool { return grant == component+rbac.UnitSuffix })
	default:
		notes = []string{"Neither the master nor one of its units runs " + component + " now."}
		return notes, rbac.Revoke(ctx, s.Admin, func(grant string) bool { return grant == component || strings.HasPrefix(grant, component+".") })
	}
}
