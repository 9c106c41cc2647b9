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
	attempt.Waiting("is a learner, catching up with the cluster")
	err := wait.PollUntilContextCancel(ctx, 50*time.Millisecond, true, func(context.Context) (bool, error) {
		self := server.Cluster().Member(server.MemberID())
		return self != nil && !self.IsLearner, nil
	})
	if err != nil {
		return err
	}
	return s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.InitialCluster = "" })
}

// stoppedByItself returns the error for an etcd that stopped without being asked to. A
// clustered member does so only when it has been removed, so the removal is recorded.
func (s *server) stoppedByItself() error {
	if !s.membership().Clustered {
		return errors.New("etcd stopped by itself")
	}
	return errors.Join(membership.ErrRemoved, s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Removed = true }))
}
