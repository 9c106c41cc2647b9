package etcd

import (
	"context"
	"errors"
	"net/url"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
)

const (
	promotionTimeout = 5 * time.Second
	endOfMoveTimeout = 10 * time.Second
)

func (s *server) configurePeer(cfg *embed.Config, member datadir.Membership) {
	cfg.ListenPeerUrls = []url.URL{{Scheme: "https", Host: s.Peer.Listen.String()}}
	cfg.AdvertisePeerUrls = []url.URL{{Scheme: "https", Host: s.Peer.Advertise.String()}}
	cfg.PeerTLSInfo = membership.PeerTLS(pki.Store(s.Dir.PKI()))
	// A member that has lost its data must fail instead of bootstrapping a new cluster.
	cfg.ClusterState, cfg.InitialCluster = embed.ClusterStateFlagExisting, cfg.InitialClusterFromName(cfg.Name)
	if member.InitialCluster != "" {
		cfg.InitialCluster = member.InitialCluster
	}
}

func (s *server) membership() datadir.Membership {
	metadata, _ := s.Dir.ReadMetadata() // beginBootstrap reports unreadable metadata
	return metadata.Membership
}

// awaitPromotion waits until this member is no longer a learner. A learner serves no
// writes, so the API server must not use it.
func (s *server) awaitPromotion(ctx context.Context, attempt *supervisor.Attempt, server *etcdserver.EtcdServer) error {
	if s.membership().InitialCluster == "" {
		return nil
	}
	promotesItself, detail := s.membership().PromotesItself, "is a learner, catching up with the cluster"
	if s.membership().Unit {
		detail = "is a learner until its master hands over"
	}
	attempt.Waiting(detail)
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		self := server.Cluster().Member(server.MemberID())
		if self != nil && self.IsLearner && promotesItself {
			ctx, cancel := context.WithTimeout(ctx, promotionTimeout)
			defer cancel()
			_, _ = server.PromoteMember(ctx, uint64(self.ID)) // the leader refuses until this member has caught up
		}
		return self != nil && !self.IsLearner, nil
	})
	if err != nil {
		return err
	}
	return s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) {
		metadata.Membership.InitialCluster, metadata.Membership.PromotesItself = "", false
	})
}

// stoppedByItself returns the error for an etcd that stopped without being asked to. A
// clustered member does so only when it has been removed, so the removal is recorded.
func (s *server) stoppedByItself(ctx context.Context) error {
	metadata, _ := s.Dir.ReadMetadata() // beginBootstrap reports unreadable metadata
	removed := membership.ErrRemoved
	switch member := metadata.Membership; {
	case member.LeavingFor != "" || metadata.EtcdUnit != "":
		return s.awaitEndOfMove(ctx)
	case !member.Clustered:
		return errors.New("etcd stopped by itself")
	case member.Unit:
		removed = membership.ErrUnitRemoved
	}
	return errors.Join(removed, s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Removed = true }))
}

// awaitEndOfMove is for an etcd that has left in favour of a split unit. That is no failure,
// unless the reload that moves etcd does not go on to stop this component.
func (s *server) awaitEndOfMove(ctx context.Context) error {
	if err := membership.RecordLeaving(s.Dir); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return nil
	case <-time.After(endOfMoveTimeout):
		return membership.ErrMoved
	}
}
