package process

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/master/master/internal/apiserver"
	"github.com/master/master/internal/supervisor"
)

// announce tells systemd and the operator how the process is doing.
func (p *process) announce(ctx context.Context) error {
	began := time.Now()
	var summary string
	var served, ready bool
	for {
		statuses, changed := p.supervisor.Statuses()
		if current := summarize(statuses); current != summary {
			summary = current
			p.notifier.Status(summary)
		}
		// systemd kills a service that is never READY, so that must not depend on
		// any component but the API server.
		if !served && apiServes(statuses) {
			served = true
			p.notifier.Ready()
		}
		if !ready && !slices.ContainsFunc(statuses, func(s supervisor.Status) bool { return !s.State.Ready() }) {
			ready = true
			p.announceReady(time.Since(began))
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		}
	}
}

// apiServes also holds in a process without an API server.
func apiServes(statuses []supervisor.Status) bool {
	return !slices.ContainsFunc(statuses, func(s supervisor.Status) bool { return s.Name == apiserver.Name && !s.State.Ready() })
}

func (p *process) announceReady(took time.Duration) {
	log := p.log.With("took", took.Round(10*time.Millisecond).String())
	if resolved := p.plane.Load(); resolved.RunsAPIServer() {
		log = log.With("server", resolved.LocalURL, "kubeconfig", resolved.Dir.AdminKubeconfig())
	}
	log.Info("Ready")
	if p.OnReady != nil {
		p.OnReady()
	}
}

func summarize(statuses []supervisor.Status) string {
	parts := make([]string, len(statuses))
	for i, status := range statuses {
		parts[i] = status.Name + " " + string(status.State)
	}
	return strings.Join(parts, ", ")
}
