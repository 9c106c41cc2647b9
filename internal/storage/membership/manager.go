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

// Local describes this master, according to its configuration.
type Local struct {
	// ServerURL is the URL of this master's API server.
	ServerURL string
	PeerURL   string
	// UnitPeerURL is that of its split etcd unit, if it has one.
	UnitPeerURL string
	// UsesUnit is set while the API server uses that unit. Only a Move may then change the members.
	UsesUnit bool
	// Settings returns the settings on which masters must agree.
	Settings func() map[string]string
}

// Manager manages etcd membership for a running master. It issues invitations, admits
// joining masters and reconciles the members.
type Manager struct {
	Dir   datadir.Dir
	Log   *slog.Logger
	Local func() Local
	// BeforeOpeningPeerPort runs before a single master admits another.
	BeforeOpeningPeerPort func(context.Context) error
	// RestartEtcd restarts etcd to apply a change of the directory's metadata, and waits for it.
	RestartEtcd func(context.Context) error
	// LearnerTimeout is how long a learner may be unreachable before it is removed.
	LearnerTimeout time.Duration

	// changing is held while the membership is read and acted on.
	changing sync.Mutex
	// absentSince records when each unreachable learner was first found unreachable.
	absentSince map[uint64]time.Time

	mu sync.Mutex
	// invitations maps invitation IDs to their expiry. Invitations do not survive a restart.
	invitations map[string]time.Time
}

// Run reconciles the members whenever etcd is running, and passes the outcome of
// each round to report. It returns ErrRemoved once this master is no longer a
// member, because the process would serve stale data.
func (m *Manager) Run(ctx context.Context, etcdRunning func() bool, report func(error)) error {
	// There is no connection while etcd is in its unit, because gRPC would log each try.
	var cluster *Cluster
	disconnect := func() {
		if cluster != nil {
			cluster.Close()
			cluster = nil
		}
	}
	defer disconnect()
	err := wait.PollUntilContextCancel(ctx, reconcileInterval, false, func(ctx context.Context) (done bool, err error) {
		if metadata, _ := m.Dir.ReadMetadata(); metadata.Membership.Removed {
			return false, ErrRemoved
		} else if metadata.EtcdUnit != "" {
			disconnect()
			report(nil)
			return false, nil
		}
		if !etcdRunning() {
			return false, nil
		}
		if cluster == nil {
			if cluster, err = Connect(m.Dir); err != nil {
				return false, err
			}
		}
		if err := m.Reconcile(ctx, cluster); ctx.Err() == nil {
			report(err)
		}
		return false, nil
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// Reconcile checks the members once, and returns any problem to report to the operator.
func (m *Manager) Reconcile(ctx context.Context, cluster *Cluster) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	metadata, err := m.Dir.ReadMetadata()
	if err != nil || !metadata.Membership.Clustered || m.Local().UsesUnit {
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
	if members, err = m.reconcileUnit(ctx, cluster, members); err != nil {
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
	// Confirm with a linearizable read, because a membership change may be in progress.
	if members, err := cluster.members(ctx); err != nil || len(members) > 1 {
		return err
	}
	m.Log.Info("This is the only master; closing etcd's peer port")
	return m.setClustered(ctx, false)
}

func (m *Manager) setClustered(ctx context.Context, clustered bool) error {
	err := m.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.Membership.Clustered, metadata.Membership.Peers, metadata.Membership.LeavingFor = clustered, nil, ""
	})
	if err != nil {
		return err
	}
	return m.RestartEtcd(ctx)
}

// recordPeers saves the other voters' URLs for `master member recover`, which runs while
// etcd is stopped.
func (m *Manager) recordPeers(members Members) error {
	var peers []string
	for _, member := range members {
		if !member.Self && !member.Learner {
			peers = append(peers, member.PeerURL)
		}
	}
	return m.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Peers = peers })
}

// publishAddress updates this member's peer URL in the cluster if it has changed.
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
		// The promotion fails until the learner has caught up, or if another member has already
		// promoted it.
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

// disarmAlarm clears the NOSPACE alarm of an unreachable member, which would otherwise
// block all writes. The member raises the alarm again if it returns with a full disk.
func disarmAlarm(ctx context.Context, cluster *Cluster, absent Member) error {
	_, err := cluster.client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: absent.id, Alarm: etcdserverpb.AlarmType_NOSPACE})
	return err
}
