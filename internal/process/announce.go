package process

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/supervisor"
)

// announce tells systemd and the operator how the process is doing, until ctx ends.
func (p *process) announce(ctx context.Context) error {
	began := time.Now()
	var summary string
	var served, ready bool
	p.Supervisor.Await(ctx, func(statuses []supervisor.Status) bool {
		if current := summarize(statuses); current != summary {
			summary = current
			p.notifier.Status(summary)
		}
		// systemd kills a service that never reports READY, so READY must not depend
		// on any component but the API server.
		if !served && state.APIServes(statuses) {
			served = true
			p.notifier.Ready()
		}
		if !ready && !slices.ContainsFunc(statuses, func(s supervisor.Status) bool { return !s.State.Ready() }) {
			ready = true
			p.announceReady(time.Since(began))
		}
		return false
	})
	return nil
}

func (p *process) announceReady(took time.Duration) {
	log := p.Log.With("took", took.Round(10*time.Millisecond).String())
	if spec := p.Spec(); spec.HasKeys() {
		log = log.With("server", spec.ServerURL(), "kubeconfig", spec.Dir.AdminKubeconfig())
	}
	log.Info("Ready")
	if p.options.OnReady != nil {
		p.log.Flush() // what OnReady prints belongs after the log so far
		p.options.OnReady()
	}
}

func summarize(statuses []supervisor.Status) string {
	parts := make([]string, len(statuses))
	for i, status := range statuses {
		parts[i] = status.Name + " " + string(status.State)
	}
	return strings.Join(parts, ", ")
}
