package membership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	etcddir "go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
)

const (
	// stepTimeout bounds each step of a Move. It has room for a unit to start and catch up.
	stepTimeout = 2 * time.Minute
	stepRetry   = 100 * time.Millisecond
)

// ErrMoved keeps an embedded etcd from starting after it has handed its data to a unit.
var ErrMoved = errors.New("etcd has moved to a split unit; run `master reload` to go on with the unit, or to fold it back")

// Move hands the data from the embedded etcd to a split unit, or back. Both are members
// of one cluster in between, so no acknowledged write can be lost.
//
//	out    PromoteUnit, switch the API server, RemoveEmbedded
//	back   AddEmbedded, start etcd, LeadHere, switch the API server, RemoveUnit
//
// Each step can be repeated. RemoveUnit and RemoveEmbedded also undo the other direction.
type Move struct {
	dir            datadir.Dir
	unit           Unit
	localPeerURL   string
	embedded, away *Cluster
}

// Unit is a split etcd unit.
type Unit struct {
	Name, PeerURL string
	Client        datadir.EtcdClient
}

// Pause keeps the manager from changing the members until resume is called.
func (m *Manager) Pause() (resume func()) {
	m.changing.Lock()
	return m.changing.Unlock
}

// NewMove returns a move, which the caller must close. The directory's manager must be paused.
func NewMove(dir datadir.Dir, localPeerURL string, unit Unit) (*Move, error) {
	embedded, err := Connect(dir)
	if err != nil {
		return nil, err
	}
	client, err := datastore.DialExternal(unit.Client)
	if err != nil {
		embedded.Close()
		return nil, err
	}
	return &Move{dir: dir, unit: unit, localPeerURL: localPeerURL, embedded: embedded, away: &Cluster{dir, client}}, nil
}

// Close closes the connections.
func (m *Move) Close() {
	m.embedded.Close()
	m.away.Close()
}

// PromoteUnit waits for the unit to catch up, and makes it the leader.
func (m *Move) PromoteUnit(ctx context.Context) error {
	return repeat(ctx, func(ctx context.Context) error {
		// After an interrupted move in either direction, the unit may be the only voter already.
		if metadata, err := m.dir.ReadMetadata(); err != nil || metadata.EtcdUnit != "" || metadata.Membership.PromotesItself {
			return err
		}
		member, _, err := m.embedded.find(ctx, at(m.unit.PeerURL))
		if err != nil {
			return err
		} else if member == nil {
			return final{fmt.Errorf("the unit %s is no longer a member of this etcd; stop it, run `master retire %[1]s`, and split again", m.unit.Name)}
		}
		// A learner answers only serializable reads.
		if _, err := m.away.client.Get(ctx, "health", clientv3.WithSerializable()); err != nil {
			return fmt.Errorf("the unit %s does not answer at %s; start it, and let it reach %s", m.unit.Name, m.unit.Client.Servers[0], m.localPeerURL)
		}
		if member.IsLearner {
			if _, err := m.embedded.client.MemberPromote(ctx, member.ID); err != nil {
				return fmt.Errorf("the unit %s has not caught up (%w); check that it and %s reach each other", m.unit.Name, err, m.localPeerURL)
			}
		}
		return m.embedded.yield(ctx, member.ID)
	})
}

// RemoveEmbedded leaves the unit as the only member. The caller must then stop the
// embedded etcd, and call DiscardEmbedded.
func (m *Move) RemoveEmbedded(ctx context.Context) error {
	// If the process ends before the removal is recorded, etcd records it at the next start.
	err := m.dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.LeavingFor = m.unit.Name })
	if err != nil {
		return err
	}
	// The embedded etcd is known as the other member, because the master's address may have changed.
	if err := m.away.dismiss(ctx, func(member *etcdserverpb.Member) bool { return !at(m.unit.PeerURL)(member) }); err != nil {
		return err
	}
	return RecordLeaving(m.dir)
}

// RecordLeaving records that the embedded etcd has been removed in favour of a unit.
func RecordLeaving(dir datadir.Dir) error {
	return dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.EtcdUnit = cmp.Or(metadata.Membership.LeavingFor, metadata.EtcdUnit)
		// HasDatastore keeps a release that does not know about units from starting an empty etcd.
		metadata.HasDatastore, metadata.Membership = true, datadir.Membership{Invitation: metadata.Membership.Invitation}
	})
}

// DiscardEmbedded deletes the data of an embedded etcd that has left, and has stopped.
func (m *Move) DiscardEmbedded() error {
	if metadata, err := m.dir.ReadMetadata(); err != nil || metadata.EtcdUnit != m.unit.Name {
		return cmp.Or(err, errors.New("the embedded etcd is still a member, so its data is kept"))
	}
	return os.RemoveAll(etcddir.ToMemberDir(m.dir.Etcd()))
}

// AddEmbedded adds the embedded etcd to the unit's cluster as a learner. Once started,
// that etcd promotes itself.
func (m *Move) AddEmbedded(ctx context.Context) error {
	if metadata, err := m.dir.ReadMetadata(); err != nil || metadata.EtcdUnit == "" {
		return err // an unfinished move has left it a member
	}
	if err := m.DiscardEmbedded(); err != nil {
		return err
	}
	var initial []string
	err := repeat(ctx, func(ctx context.Context) error {
		// An interrupted try may have left a learner.
		if err := m.away.removeOnce(ctx, at(m.localPeerURL)); err != nil {
			return fmt.Errorf("the unit %s does not answer at %s (%w); it has the cluster's data, so start it", m.unit.Name, m.unit.Client.Servers[0], err)
		}
		list, err := m.away.client.MemberList(ctx)
		if err != nil {
			return err
		} else if len(list.Members) > 1 {
			return final{fmt.Errorf("the unit %s is one of %d etcd members; remove the others with etcdctl first", m.unit.Name, len(list.Members))}
		}
		initial = []string{LocalName(m.dir) + "=" + m.localPeerURL, m.unit.Name + "=" + m.unit.PeerURL}
		_, err = m.away.client.MemberAddAsLearner(ctx, []string{m.localPeerURL})
		return err
	})
	if err != nil {
		return err
	}
	return m.dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.EtcdUnit, metadata.HasDatastore = "", false
		metadata.Membership = datadir.Membership{
			Clustered: true, Invitation: metadata.Membership.Invitation, InitialCluster: strings.Join(initial, ","), PromotesItself: true,
		}
	})
}

// LeadHere makes the embedded etcd the leader.
func (m *Move) LeadHere(ctx context.Context) error {
	return repeat(ctx, func(ctx context.Context) error {
		_, self, err := m.embedded.find(ctx, at(m.localPeerURL))
		if err != nil {
			return err
		}
		return m.away.yield(ctx, self)
	})
}

// RemoveUnit leaves the embedded etcd as the only member, unless the unit is only a learner.
func (m *Move) RemoveUnit(ctx context.Context) error {
	lookup, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if member, _, err := m.embedded.find(lookup, at(m.unit.PeerURL)); err != nil || member == nil || member.IsLearner {
		return err
	}
	if err := m.embedded.dismiss(ctx, at(m.unit.PeerURL)); err != nil {
		return err
	}
	return m.dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.LeavingFor = "" })
}

// selector chooses a member.
type selector func(*etcdserverpb.Member) bool

func at(peerURL string) selector {
	return func(member *etcdserverpb.Member) bool { return slices.Contains(member.PeerURLs, peerURL) }
}

// find returns the chosen member, or nil, and the ID of the member that has answered.
func (c *Cluster) find(ctx context.Context, chosen selector) (member *etcdserverpb.Member, self uint64, err error) {
	list, err := c.client.MemberList(ctx)
	if err != nil {
		return nil, 0, fmt.Errorf("etcd does not list its members: %w", err)
	}
	if i := slices.IndexFunc(list.Members, chosen); i >= 0 {
		member = list.Members[i]
	}
	return member, list.Header.MemberId, nil
}

// yield makes another member the leader, if the connected member leads. Do that while
// the API server still writes to the leader, because a follower's writes would be
// dropped unanswered during the transfer.
func (c *Cluster) yield(ctx context.Context, to uint64) error {
	if _, err := c.client.MoveLeader(ctx, to); err != nil && !errors.Is(err, rpctypes.ErrNotLeader) {
		return fmt.Errorf("moving etcd's leadership: %w", err)
	}
	return nil
}

// dismiss removes the chosen member, if there is one. etcd refuses that until the
// members have been connected for 5 s.
func (c *Cluster) dismiss(ctx context.Context, chosen selector) error {
	return repeat(ctx, func(ctx context.Context) error { return c.removeOnce(ctx, chosen) })
}

func (c *Cluster) removeOnce(ctx context.Context, chosen selector) error {
	member, _, err := c.find(ctx, chosen)
	if member != nil {
		_, err = c.client.MemberRemove(ctx, member.ID)
	}
	return err
}

// final marks a failure that repeating would not mend.
type final struct{ error }

// repeat tries a step until it succeeds, and returns its last error after stepTimeout.
func repeat(ctx context.Context, step func(context.Context) error) error {
	for giveUp := time.Now().Add(stepTimeout); ; {
		try, cancel := context.WithTimeout(ctx, requestTimeout)
		err := step(try)
		cancel()
		if _, isFinal := errors.AsType[final](err); err == nil || isFinal || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(stepRetry):
		}
	}
}
