package process

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/membership"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/snapshot"
	"github.com/master/master/internal/supervisor"
)

const (
	memberInterval     = 2 * time.Second
	learnerPatience    = time.Minute
	etcdRestartTimeout = 5 * time.Minute
)

var errCannotCluster = errors.New("masters share a cluster by running both etcd and apiserver; with an external etcd, copy pki/ instead")

func canCluster(resolved *plane.Plane) bool {
	return resolved.Runs(etcd.Name) && resolved.RunsAPIServer()
}

func (p *process) prepareMembers(routes *http.ServeMux) {
	keeper := &membership.Keeper{
		Dir: p.plane.Load().Dir, Log: p.log, RestartEtcd: p.restartEtcd, LearnerPatience: learnerPatience,
		Local: func() membership.Local {
			resolved := p.plane.Load()
			return membership.Local{ServerURL: resolved.AdvertisedURL(), PeerURL: resolved.Peer().URL(), Settings: resolved.ClusterWide}
		},
		BeforeGrowing: func(ctx context.Context) error {
			if err := p.checkPeerPort(ctx); err != nil {
				return err
			}
			return p.takeSnapshot(ctx, snapshot.BeforeJoin)
		},
	}
	p.upkeep.members, p.runtime.Join = keeper, keeper
	control.Handle(routes, "POST /member/invite", func(request *http.Request) (membership.Invitation, error) {
		validity, err := time.ParseDuration(request.FormValue("validFor"))
		if err != nil {
			return membership.Invitation{}, err
		}
		if !canCluster(p.plane.Load()) {
			return membership.Invitation{}, errCannotCluster
		}
		return keeper.Invite(validity)
	})
}

func (p *process) checkPeerPort(ctx context.Context) error {
	address := p.plane.Load().Peer().Listen
	probe, err := listen(ctx, address.Addr().String(), int(address.Port()), "--peer-port")
	if err == nil {
		probe.Close()
	}
	return err
}

// tendMembers stops the process once it is no member: it would serve stale data.
func (p *process) tendMembers(ctx context.Context) error {
	dir := p.plane.Load().Dir
	cluster, err := membership.Connect(dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	for pause(ctx, memberInterval) {
		if metadata, _ := dir.ReadMetadata(); metadata.Membership.Removed {
			return etcd.ErrRemoved
		}
		if p.isRunning(etcd.Name) {
			if err := p.upkeep.members.Tend(ctx, cluster); ctx.Err() == nil {
				p.noteProblem("members", err)
			}
		}
	}
	return nil
}

func (p *process) restartEtcd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, etcdRestartTimeout)
	defer cancel()
	before, err := p.supervisor.Restart(etcd.Name)
	if err != nil {
		return err
	}
	for {
		statuses, changed := p.supervisor.Statuses()
		status := statuses[slices.IndexFunc(statuses, func(status supervisor.Status) bool { return status.Name == etcd.Name })]
		switch restarted := status.Restarts > before.Restarts; {
		case restarted && status.State == supervisor.Running:
			return nil
		case restarted && status.State == supervisor.Backoff:
			return fmt.Errorf("restarting etcd: %s", status.LastError)
		case status.State == supervisor.Stopped:
			return supervisor.ErrStopped
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-changed:
		}
	}
}
