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

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
)

// Local is what a master's configuration says of it.
type Local struct {
	// ServerURL is its own API server.
	ServerURL string
	PeerURL   string
	// Settings returns those on which masters must agree.
	Settings func() map[string]string
}

// Keeper is a running master's part in the membership: it invites and admits
// newcomers, and tends the members.
type Keeper struct {
	Dir   datadir.Dir
	Log   *slog.Logger
	Local func() Local
	// BeforeGrowing runs before a single master admits another.
	BeforeGrowing func(context.Context) error
	// RestartEtcd returns once etcd has followed a change of the directory's metadata.
	RestartEtcd func(context.Context) error
	// LearnerPatience is how long a learner may be unreachable before it is dropped.
	LearnerPatience time.Duration

	// changing is held while the membership is read and acted on.
	changing sync.Mutex
	// absentSince holds the learners that do not answer.
	absentSince map[uint64]time.Time

	mu sync.Mutex
	// invitations holds their expiry by ID. They end with the process.
	invitations map[string]time.Time
}

// Tend makes one round, and returns what the operator should know.
func (k *Keeper) Tend(ctx context.Context, cluster *Cluster) error {
	k.changing.Lock()
	defer k.changing.Unlock()
	metadata, err := k.Dir.ReadMetadata()
	if err != nil || !metadata.Membership.Clustered {
		return err
	}
	members, err := cluster.Members(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(members, func(m Member) bool { return m.Self }) {
		return etcd.ErrRemoved
	}
	if len(members) == 1 {
		return k.becomeSingle(ctx, cluster)
	}
	if err := k.recordPeers(members); err != nil {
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
			errs = append(errs, k.publishAddress(ctx, cluster, member))
		case member.Learner:
			errs = append(errs, k.tendLearner(ctx, cluster, member))
		case !member.Reachable:
			errs = append(errs, fmt.Errorf("%s does not answer at %s; start it, or run `master member remove`", member, member.PeerURL),
				liftAlarm(ctx, cluster, member))
		}
	}
	if voters, _ := members.Votes(); voters == 2 {
		errs = append(errs, errors.New("with two masters, the loss of either stops the cluster; add a third, or remove one"))
	}
	return errors.Join(errs...)
}

func (k *Keeper) becomeSingle(ctx context.Context, cluster *Cluster) error {
	// A linearizable read this time, since a change may be on its way.
	if members, err := cluster.members(ctx); err != nil || len(members) > 1 {
		return err
	}
	k.Log.Info("This is the only master; closing etcd's peer port")
	return k.setClustered(ctx, false)
}

func (k *Keeper) setClustered(ctx context.Context, clustered bool) error {
	err := k.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.Membership.Clustered, metadata.Membership.Peers = clustered, nil
	})
	if err != nil {
		return err
	}
	return k.RestartEtcd(ctx)
}

// recordPeers leaves word for `master member recover`, which has no etcd to ask.
func (k *Keeper) recordPeers(members Members) error {
	var peers []string
	for _, member := range members {
		if !member.Self && !member.Learner {
			peers = append(peers, member.PeerURL)
		}
	}
	return k.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Peers = peers })
}

// publishAddress tells the others where this member is, if they have it wrong.
func (k *Keeper) publishAddress(ctx context.Context, cluster *Cluster, self Member) error {
	if actual := k.Local().PeerURL; actual != self.PeerURL {
		if _, err := cluster.client.MemberUpdate(ctx, self.id, []string{actual}); err != nil {
			return fmt.Errorf("publishing this master's address, %s: %w", actual, err)
		}
	}
	return nil
}

func (k *Keeper) tendLearner(ctx context.Context, cluster *Cluster, learner Member) error {
	if learner.Reachable {
		delete(k.absentSince, learner.id)
		// etcd refuses until the learner has caught up, or if another member was first.
		if learner.Name != "" {
			if _, err := cluster.client.MemberPromote(ctx, learner.id); err == nil {
				k.Log.Info("A master has joined", "member", learner.Name)
			}
		}
		return nil
	}
	since, known := k.absentSince[learner.id]
	if !known {
		k.absentSince = map[uint64]time.Time{learner.id: time.Now()} // etcd allows one learner
	}
	if !known || time.Since(since) < k.LearnerPatience {
		return nil
	}
	k.Log.Warn("Dropping a master that began to join and does not answer", "peerURL", learner.PeerURL)
	_, err := cluster.client.MemberRemove(ctx, learner.id)
	return err
}

// liftAlarm keeps a member that has died of a full disk from stopping everyone's
// writes. It raises the alarm again if it returns with no room.
func liftAlarm(ctx context.Context, cluster *Cluster, absent Member) error {
	_, err := cluster.client.AlarmDisarm(ctx, &clientv3.AlarmMember{MemberID: absent.id, Alarm: etcdserverpb.AlarmType_NOSPACE})
	return err
}
