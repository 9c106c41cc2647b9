package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/master/master/internal/atomicfile"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/snapshot"
)

const milestoneRetry = 5 * time.Second

// milestone is what the process does when the cluster is first ready: it takes a
// snapshot, once for the cluster, and then writes the marker file.
type milestone struct {
	mu sync.Mutex
	// reached are the settings that have been acted on; a reload may bring others.
	reached milestoneSettings
	failure error
}

type milestoneSettings struct {
	snapshot bool
	marker   string
}

func (p *process) milestoneSettings() milestoneSettings {
	settings := p.plane.Load().Config.Readiness
	return milestoneSettings{settings.Snapshot, settings.MarkerFile}
}

// milestoneMissing lets `master wait` promise that the snapshot and the marker exist.
func (p *process) milestoneMissing() []string {
	m, wanted := &p.readiness.milestone, p.milestoneSettings()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case wanted == m.reached || wanted == milestoneSettings{}:
		return nil
	case m.failure != nil:
		return []string{m.failure.Error()}
	default:
		return []string{"the snapshot or marker file of first readiness"}
	}
}

func (p *process) reachMilestone(ctx context.Context) {
	const subject = "first readiness"
	if len(p.milestoneMissing()) == 0 {
		p.setProblem(subject, nil)
		return
	}
	wanted := p.milestoneSettings()
	if missing, err := p.missing(ctx); err != nil || len(missing) > 0 {
		return
	}
	err := p.actOnFirstReadiness(ctx, wanted)
	if ctx.Err() != nil {
		return
	}
	p.noteProblem(subject, err)
	if p.readiness.record(wanted, err); err != nil {
		pause(ctx, milestoneRetry)
	}
}

func (m *milestone) record(tried milestoneSettings, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.failure = err; err == nil {
		m.reached = tried
	}
}

func (p *process) actOnFirstReadiness(ctx context.Context, wanted milestoneSettings) error {
	if wanted.snapshot {
		if !p.plane.Load().Runs(etcd.Name) {
			return errors.New("readiness.snapshot needs the embedded etcd; remove it")
		}
		if err := p.takeSnapshot(ctx, snapshot.FirstReady); err != nil {
			return fmt.Errorf("cannot save the snapshot: %w", err)
		}
	}
	if wanted.marker == "" {
		return nil
	}
	if info, err := os.Stat(wanted.marker); err == nil && !info.IsDir() {
		return nil
	}
	// Other users' scripts must be able to see it.
	err := os.MkdirAll(filepath.Dir(wanted.marker), 0o755)
	if err == nil {
		err = atomicfile.Write(wanted.marker, []byte(time.Now().UTC().Format(time.RFC3339)+"\n"))
	}
	if err == nil {
		err = os.Chmod(wanted.marker, 0o644)
	}
	if err != nil {
		return fmt.Errorf("cannot write readiness.markerFile: %w", err)
	}
	p.log.Info("The cluster is ready", "markerFile", wanted.marker)
	return nil
}
