package secureport

import (
	"context"
	"time"

	"github.com/master/master/internal/supervisor"
)

const (
	// maxHold is how long the port stays open for a server that is still on its way.
	maxHold = 30 * time.Second
	// maxStall is how long it stays open while the server makes no progress, because it waits
	// for its next retry or for a datastore outside the process.
	maxStall = 2 * time.Second
)

// Follow closes the port whenever the component named server is not coming back soon, until
// ctx ends. datastore names the component that the server needs, if the process runs that.
func (p *Port) Follow(ctx context.Context, components *supervisor.Supervisor, server, datastore string) {
	defer p.store()
	if p.giveUp != nil {
		p.giveUp.Stop()
	}
	o := &outage{server: server, datastore: datastore, began: p.inheritedAt}
	for {
		statuses, changed := components.Statuses()
		var expired <-chan time.Time
		if deadline, down := o.deadline(statuses, time.Now()); down {
			expired = time.After(time.Until(deadline))
		} else {
			p.store()
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
			continue
		case <-expired:
		}
		if ctx.Err() != nil {
			return // the server has stopped because the process is stopping
		}
		p.Refuse()
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// outage follows the time for which the server does not serve.
type outage struct {
	server, datastore string
	// began is zero while the server serves.
	began time.Time
	// earlierFailures counts the failures of the two components before the outage.
	earlierFailures int
}

// deadline returns until when callers should wait, if the server is down.
func (o *outage) deadline(statuses []supervisor.Status, now time.Time) (deadline time.Time, down bool) {
	server, runs := supervisor.Find(statuses, o.server)
	datastore, _ := supervisor.Find(statuses, o.datastore)
	failures := server.Failures + datastore.Failures
	if server.State.Ready() {
		o.began, o.earlierFailures = time.Time{}, failures
		return time.Time{}, false
	}
	if o.began.IsZero() {
		o.began = now
	}
	// One failure may be a crash, or a reload that is about to be undone. Two make a pattern.
	if !runs || server.State == supervisor.Stopped || failures-o.earlierFailures > 1 {
		return now, true
	}
	if moving(server) || server.State == supervisor.Waiting && moving(datastore) {
		return o.began.Add(maxHold), true
	}
	stalledSince := server.Since
	if datastore.Since.After(stalledSince) {
		stalledSince = datastore.Since
	}
	return stalledSince.Add(maxStall), true
}

func moving(status supervisor.Status) bool {
	return status.State == supervisor.Stopping || status.State == supervisor.Starting
}
