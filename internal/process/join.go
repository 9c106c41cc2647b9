package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/membership"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/version"
)

// settleMembership joins a cluster if asked to, and refuses a start that does
// not fit the directory's place in one.
func (p *process) settleMembership(ctx context.Context, lock *datadir.Lock) error {
	resolved := p.plane.Load()
	metadata, err := resolved.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	file, place := string(resolved.Config.Etcd.JoinFile), metadata.Membership
	if (file != "" || place.Clustered && resolved.Runs(etcd.Name)) && !canCluster(resolved) {
		return configError{errCannotCluster}
	}
	if file != "" {
		invitation, wanted, err := p.readInvitation(file, metadata)
		if err != nil {
			return configError{err}
		}
		if wanted {
			return p.join(ctx, lock, invitation)
		}
	}
	if place.Removed && resolved.HoldsData() {
		return etcd.ErrRemoved
	}
	return nil
}

// readInvitation lets --join stay in a unit file after it has done its work.
func (p *process) readInvitation(file string, metadata datadir.Metadata) (invitation membership.Invitation, wanted bool, err error) {
	resolved, place := p.plane.Load(), metadata.Membership
	invitation, err = membership.ReadInvitation(file)
	ownCA, _ := os.ReadFile(resolved.PKI().CACert(pki.EtcdCA)) // Provision reports a missing one
	switch {
	case !metadata.HasClusterKeys && !resolved.Dir.HasEtcdData():
		return invitation, true, err
	case place.Invitation != "" && (err != nil || invitation.ID() == place.Invitation):
		return invitation, false, nil
	case err != nil:
		return invitation, false, err
	case place.Removed || place.InitialCluster != "":
		return invitation, true, nil
	case place.Clustered && bytes.Equal(ownCA, invitation.CAData):
		p.log.Warn("The join file is not used, since this master is a member already; to join afresh, use an empty data directory")
		return invitation, false, nil
	default:
		return invitation, false, fmt.Errorf("%s holds a cluster already; remove --join to run that, or join with an empty --data-dir", resolved.Dir)
	}
}

func (p *process) join(ctx context.Context, lock *datadir.Lock, invitation membership.Invitation) error {
	resolved := p.plane.Load()
	if err := p.checkPeerPort(ctx); err != nil {
		return err
	}
	p.log.Info("Joining", "server", invitation.Server)
	application := membership.Application{Name: resolved.EtcdMember(), PeerURL: resolved.Peer().URL(), Settings: resolved.ClusterWide()}
	admission, err := membership.Join(ctx, invitation, application, func(err error) { p.log.Warn("Waiting to join", "err", err.Error()) })
	if errors.Is(err, membership.ErrSettingsDiffer) {
		return configError{err}
	} else if err != nil {
		return err
	}
	displaced, err := lock.Replace(func(staging datadir.Dir) error {
		if err := pki.Store(staging.PKI()).WriteRoots(admission.Roots); err != nil {
			return err
		}
		return staging.UpdateMetadata(func(metadata *datadir.Metadata) {
			metadata.KubernetesVersion, metadata.EtcdMember, metadata.HasClusterKeys = version.Kubernetes(), admission.Name, true
			metadata.Membership = datadir.Membership{Clustered: true, Invitation: invitation.ID(), InitialCluster: admission.InitialCluster}
		})
	})
	if displaced != "" {
		p.log.Info("The directory's earlier contents are kept", "displaced", displaced)
	}
	return err
}
