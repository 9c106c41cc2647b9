package etcd

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/supervisor"
)

// PeerLeaf names the certificate with which masters know each other.
const PeerLeaf = "etcd.peer"

// nowhere is a single member's peer URL. It stays in etcd's log, and a member that
// joins later dials it while it replays that, so it must be no one's address.
var nowhere = url.URL{Scheme: "https", Host: "127.0.0.1:0"}

// ErrRemoved means that the cluster has put this member out.
var ErrRemoved = errors.New("this master has been removed from its cluster; to add it again, start it with --join and a new join file")

// Peer is how other members reach this one, once there are any.
type Peer struct {
	Listen, Advertise netip.AddrPort
	PKI               pki.Store
}

// URL is the member's address in the cluster.
func (p Peer) URL() string { return "https://" + p.Advertise.String() }

// PeerTLS is the mutual TLS between members. etcd reads the certificate for each
// connection, so a renewal needs no restart.
func PeerTLS(store pki.Store) transport.TLSInfo {
	return transport.TLSInfo{
		CertFile: store.LeafFile(PeerLeaf), KeyFile: store.LeafFile(PeerLeaf),
		TrustedCAFile: store.CACert(pki.EtcdCA), ClientCertAuth: true,
		// The CA signs members alone, and a host with several addresses may dial from any.
		SkipClientSANVerify: true,
	}
}

func (p Peer) configure(cfg *embed.Config, membership datadir.Membership) {
	cfg.ListenPeerUrls = []url.URL{{Scheme: "https", Host: p.Listen.String()}}
	cfg.AdvertisePeerUrls = []url.URL{{Scheme: "https", Host: p.Advertise.String()}}
	cfg.PeerTLSInfo = PeerTLS(p.PKI)
	// A member that has lost its data must fail, and not found a cluster of its own.
	cfg.ClusterState, cfg.InitialCluster = embed.ClusterStateFlagExisting, cfg.InitialClusterFromName(cfg.Name)
	if membership.InitialCluster != "" {
		cfg.InitialCluster = membership.InitialCluster
	}
}

func (s *Server) membership() datadir.Membership {
	metadata, _ := s.Dir.ReadMetadata() // the start reports what is wrong with it
	return metadata.Membership
}

// awaitPromotion keeps the API server from a learner, which serves no writes.
func (s *Server) awaitPromotion(ctx context.Context, attempt *supervisor.Attempt, server *etcdserver.EtcdServer) error {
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

// stoppedByItself records a removal, which is the one reason for which etcd does.
func (s *Server) stoppedByItself() error {
	if !s.membership().Clustered {
		return errors.New("etcd stopped by itself")
	}
	return errors.Join(ErrRemoved, s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Membership.Removed = true }))
}
