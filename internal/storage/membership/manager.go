package membership

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/storage/datadir"
)

const reconcileInterval = 2 * time.Second

// Local is what a master's configuration says of it.
type Local struct {
	// ServerURL is its own API server.
	ServerURL string
	PeerURL   string
	// Settings returns those on which masters must agree.
	Settings func() map[string]string
}

// Manager is a running master's part in the membership: it invites and admits
// newcomers, and tends the members.
type Manager struct {
	Dir   datadir.Dir
	Log   *slog.Logger
	Local func() Local
	// BeforeOpeningPeerPort runs before a single master admits another.
	BeforeOpeningPeerPort func(context.Context) error
	// RestartEtcd returns once etcd has followed a change of the directory's metadata.
	RestartEtcd func(context.Context) error
	// LearnerTimeout is how long a learner may be unreachable before it is removed.
	LearnerTimeout time.Duration

	// changing is held while the membership is read and acted on.
	changing sync.Mutex
	// absentSince holds the learners that do not answer.
	absentSince map[uint64]time.Time

	mu sync.Mutex
	// invitations holds their expiry by ID. They end with the process.
	invitations map[string]time.Time
}

// Run reconciles the members whenever etcd is running, and passes the outcome of
// each round to report. It returns ErrRemoved once this master is no longer a
// member, because the process would serve stale data.
func (m *Manager) Run(ctx context.Context, etcdRunning func() bool, report func(error)) error {
	cluster, err := Connect(m.Dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	err = wait.PollUntilContextCancel(ctx, reconcileInterval, false, func(ctx context.Context) (bool, error) {
		if metadata, _ := m.Dir.ReadMetadata(); metadata.Membership.Removed {
			return false, ErrRemoved
		}
		if etcdRunning() {
			if err := m.Reconcile(ctx, cluster); ctx.Err() == nil {
				report(err)
			}
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Reconcile makes one round, and returns what the operator should know.
func (m *Manager) Reconcile(ctx context.Context, cluster *Cluster) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	metadata, err := m.Dir.ReadMetadata()
	if err != nil || !metadata.Membership.Clustered {
		return err
	}
	members, err := cluster.Members(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(members, func(member Member) bool { return member.Self }) {
		return ErrRemoved
	}
	if len(members) == 1 {
		return m.becomeSingle(ctx, cluster)
	}
	if err := m.recordPeers(members); err != nil {
		return err
	}
	if !members.haveQuorum() {
		return errNoQuorum
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var errs []error
	for _, member := range members {
		switch {
		case member.Self:
			errs = append(errs, m.publishAddress(ctx, cluster, member))
		case member.Learner:
			errs = append(errs, m.reconcileLearner(ctx, cluster, member))
		case !member.Reachable:
			errs = append(errs, fmt.Errorf("%s does not answer at %s; start it, or run `master member remove`", member, member.PeerURL),
				disarmAlarm(ctx, cluster, member))
		}
	}
	if voters, _ := members.Votes(); voters == 2 {
		errs = append(errs, errors.New("with two masters, the loss of either stops the cluster; add a third, or remove one"))
	}
	return errors.Join(errs...)
}

func (m *Manager) becomeSingle(ctx context.Context, cluster *Cluster) error {
	// A linearizable read this time, since a change may be on its way.
	if members, err := cluster.members(ctx); err != nil || len(members) > 1 {
		return err
	}
	m.Log.Info("This is the only master; closing etcd's peer port")
	return m.setClustered(ctx, false)
}

func (m *Manager) setClustered(ctx context.Context, clustered bool) error {
	err := m.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.Membership.Clustered, metadata.Membership.Peers = clustered, nil
	})
	if err != nil {
		return err
	}
	return m.RestartEtcd(ctx)
}

// recordPeers leaves word for `master member recover`, which has no etcd to ask.
func (m *Manager) recordPeers(members Members) error {
	var peers []string
	for _, member := range members {
		if !member.Self && !member.Learner {
			peers = append(peers, member.PeerURL)
		}
	}
	return m.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Peers = peers })
}

// publishAddress tells the others where this member is, if they have it wrong.
func (m *Manager) publishAddress(ctx context.Context, cluster *Cluster, self Member) error {
	if actual := m.Local().PeerURL; actual != self.PeerURL {
		if _, err := cluster.client.MemberUpdate(ctx, self.id, []string{actual}); err != nil {
			return fmt.Errorf("publishing this master's address, %s: %w", actual, err)
		}
	}
	return nil
}

func (m *Manager) reconcileLearner(ctx context.Context, cluster *Cluster, learner Member) error {
	if learner.Reachable {
		delete(m.absentSince, learner.id)
		// etcd refuses until the learner has caught up, or if another member was first.
		if learner.Name != "" {
			if _, err := cluster.client.MemberPromote(ctx, learner.id); err == nil {
				m.Log.Info("A master has joined", "member", learner.Name)
			}
		}
		return nil
	}
	since, known := m.absentSince[learner.id]
	if !known {
		m.absentSince = map[uint64]time.Time{learner.id: time.Now()} // etcd allows one learner
	}
	if !known || time.Since(since) < m.LearnerTimeout {
		return nil
	}
	m.Log.Warn("Dropping a master that began to join and does not answer", "peerURL", learner.PeerURL)
	_, err := cluster.client.MemberRemove(ctx, learner.id)
	return err
}

// disarmAlarm keeps a member that has died of a full disk from stopping everyone's
// writes. It raises the alarm again if it returns with no room.
func disarmAlarm(ctx context.Context, cluster *Cluster, absent Member) error {
	_, err := cluster.client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: absent.id, Alarm: etcdserverpb.AlarmType_NOSPACE})
	return err
}
