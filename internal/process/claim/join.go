package claim

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/internal/wiring"
)

// joinIfAsked joins a cluster if a join file is configured. It refuses a start that
// conflicts with the directory's recorded membership.
func (o Options) joinIfAsked(ctx context.Context, lock *datadir.Lock) error {
	spec := o.Spec
	metadata, err := spec.Dir.ReadMetadata()
	if err != nil {
		return err
	}
	file, member := string(spec.Config.Etcd.JoinFile), metadata.Membership
	if member.Unit {
		return nil // its master manages its membership
	}
	// A master that has joined may move its etcd or its API server to a unit, and keep --join.
	if file != "" && member.Invitation == "" && !spec.CanCluster() || member.Clustered && spec.RunsEtcd() && !spec.HasKeys() {
		return wiring.Invalid(membership.ErrCannotCluster)
	}
	if file != "" {
		invitation, wanted, err := o.readInvitation(file, metadata)
		if err != nil {
			return wiring.Invalid(err)
		}
		if wanted && !spec.CanCluster() {
			return wiring.Invalid(membership.ErrCannotCluster)
		} else if wanted {
			return o.join(ctx, lock, invitation)
		}
	}
	if member.Removed && spec.HoldsData() {
		return membership.ErrRemoved
	}
	return nil
}

// readInvitation reads the join file, and reports whether a join is needed. A file that
// has already been used is ignored, so --join can stay in a unit file.
func (o Options) readInvitation(file string, metadata datadir.Metadata) (invitation membership.Invitation, wanted bool, err error) {
	spec, member := o.Spec, metadata.Membership
	invitation, err = membership.ReadInvitation(file)
	ownCA, _ := os.ReadFile(spec.PKI().CACert(pki.EtcdCA)) // Provision reports a missing one
	switch {
	case !metadata.HasClusterKeys && !spec.Dir.HasEtcdData():
		return invitation, true, err
	case member.Invitation != "" && (err != nil || invitation.ID() == member.Invitation):
		return invitation, false, nil
	case err != nil:
		return invitation, false, err
	case member.Removed || member.InitialCluster != "":
		return invitation, true, nil
	case member.Clustered && bytes.Equal(ownCA, invitation.CAData):
		o.Log.Warn("The join file is not used, since this master is a member already; to join afresh, use an empty data directory")
		return invitation, false, nil
	default:
		return invitation, false, fmt.Errorf("%s holds a cluster already; remove --join to run that, or join with an empty --data-dir", spec.Dir)
	}
}

func (o Options) join(ctx context.Context, lock *datadir.Lock, invitation membership.Invitation) error {
	spec := o.Spec
	if err := CheckPeerPort(ctx, spec); err != nil {
		return err
	}
	// This comes before the request, which uses the invitation up.
	if err := spec.Dir.CheckReplaceable(); err != nil {
		return err
	}
	o.Log.Info("Joining", "server", invitation.Server)
	request := membership.JoinRequest{Name: membership.LocalName(spec.Dir), PeerURL: spec.Peer.URL(), Settings: spec.SharedSettings()}
	response, err := membership.Join(ctx, invitation, request, func(err error) { o.Log.Warn("Waiting to join", "err", err.Error()) })
	if errors.Is(err, membership.ErrSettingsDiffer) {
		return wiring.Invalid(err)
	} else if err != nil {
		return err
	}
	displaced, err := lock.Replace(func(staging datadir.Dir) error {
		if err := pki.Store(staging.PKI()).WriteRoots(response.Roots); err != nil {
			return err
		}
		return staging.UpdateMetadata(func(metadata *datadir.Metadata) {
			metadata.KubernetesVersion, metadata.EtcdMember, metadata.HasClusterKeys = version.Kubernetes(), response.Name, true
			metadata.Membership = datadir.Membership{Clustered: true, Invitation: invitation.ID(), InitialCluster: response.InitialCluster}
		})
	})
	if displaced != "" {
		o.Log.Info("The directory's earlier contents are kept", "displaced", displaced)
	}
	return err
}
