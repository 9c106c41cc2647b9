package membership

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
)

// ClientLeafName names the certificate with which a master calls its split etcd unit.
const ClientLeafName = "etcd.client"

// ErrUnitRemoved is ErrRemoved for a split etcd unit.
var ErrUnitRemoved = errors.New("this etcd unit is no longer a member of its cluster; stop it, and run `master retire` on the master")

// ClientLeaf describes the certificate of a client of a split etcd unit.
func ClientLeaf() pki.Leaf {
	return pki.Leaf{Name: ClientLeafName, Authority: pki.EtcdCA, User: "kube-apiserver-etcd-client"}
}

// UnitClient returns how the master with these keys reaches the etcd unit at a URL.
func UnitClient(store pki.Store, url string) datadir.EtcdClient {
	pair := store.LeafFile(ClientLeafName)
	return datadir.EtcdClient{Servers: []string{url}, CAFile: store.CACert(pki.EtcdCA), CertFile: pair, KeyFile: pair}
}

// AddUnit adds a split etcd unit as a learner, which has no vote. It stays one until a
// Move, so the operator can start it late, or stop it, with no effect on the cluster.
func (m *Manager) AddUnit(ctx context.Context, name, peerURL string) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	cluster, err := Connect(m.Dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	members, err := cluster.members(ctx)
	if err != nil {
		return err
	}
	if len(members) > 1 {
		return fmt.Errorf("etcd has %d members, and only a single master's etcd can move to a unit; first run `master member remove` for the others", len(members))
	}
	if err := m.openPeerPort(ctx); err != nil {
		return err
	}
	_, err = m.addLearner(ctx, JoinRequest{Name: name, PeerURL: peerURL})
	return err
}

// RemoveUnit removes a split etcd unit from the embedded etcd's cluster, if it is a member.
func (m *Manager) RemoveUnit(ctx context.Context, peerURL string) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	cluster, err := Connect(m.Dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	return cluster.dismiss(ctx, at(peerURL))
}

// reconcileUnit removes a split etcd unit that has a vote, which only an interrupted Move
// leaves behind. It returns the members that are masters.
func (m *Manager) reconcileUnit(ctx context.Context, cluster *Cluster, members Members) (Members, error) {
	i := slices.IndexFunc(members, func(member Member) bool { return !member.Self && member.PeerURL == m.Local().UnitPeerURL })
	if i < 0 {
		return members, nil
	}
	var err error
	if unit := members[i]; !unit.Learner && !unit.Reachable {
		err = fmt.Errorf("a move of etcd was interrupted, and the cluster needs the unit %s to finish it; start that unit", unit)
	} else if !unit.Learner {
		err = cluster.dismiss(ctx, at(unit.PeerURL))
	}
	return slices.Delete(members, i, i+1), err
}
