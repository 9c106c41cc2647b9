package process

import (
	"context"
	"net/http"
	"time"

	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/membership"
	"github.com/master/master/pkg/component"
)

// upkeep keeps the cluster's certificates and data in order.
type upkeep struct {
	snapshots snapshots
	members   *membership.Keeper
}

// prepareUpkeep runs before any component starts, and adds its routes to the control socket.
func (p *process) prepareUpkeep(routes *http.ServeMux) {
	p.runtime.OnStorage = func(err error) { p.noteProblem("storage", err) }
	p.prepareCertificates(routes)
	p.prepareMembers(routes)
}

// keepUp runs beside the components until ctx ends. An error stops the process.
func (p *process) keepUp(ctx context.Context) error {
	tasks := []func(context.Context) error{p.renewCertificates}
	if p.plane.Load().Runs(etcd.Name) {
		tasks = append(tasks, p.scheduleSnapshots, p.copySnapshots, p.tendMembers)
	}
	return component.Parallel(ctx, tasks...)
}

// pause reports whether the time passed before ctx ended.
func pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
	return ctx.Err() == nil
}
