package process

import (
	"context"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/status"
	"github.com/master/master/internal/supervisor"
)

// monitoring is the process's account of itself: its log lines, metrics and status port.
type monitoring struct {
	narrator *narrator
}

// prepareMonitoring runs before the supervisor exists.
func (p *process) prepareMonitoring() { p.monitoring.narrator = newNarrator(p.log) }

// observe receives the supervisor's events, and must not block.
func (p *process) observe(event supervisor.Event) { p.monitoring.narrator.observe(event) }

// noteReload receives the outcome of each reload.
func (p *process) noteReload(error) {}

// monitor runs until the components have stopped.
func (p *process) monitor(ctx context.Context, claimed *claims) error {
	return p.statusServer(claimed).Serve(ctx, claimed.status)
}

func (p *process) statusServer(claimed *claims) status.Server {
	resolved := p.plane.Load()
	server := status.Server{CertFile: resolved.StatusCertFile(), Cluster: claimed.cluster, Statuses: p.statuses}
	if resolved.RunsAPIServer() {
		server.ClientCAFile = resolved.PKI().CACert(pki.ClientCA)
	}
	return server
}
