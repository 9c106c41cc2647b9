package readiness

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/master/master/internal/files/atomicfile"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/pkg/config"
)

const firstReadyRetry = 5 * time.Second

// actions are what the process does when the cluster is first ready: it takes a
// snapshot, once for the cluster, and then writes the marker file.
type actions struct {
	snapshot   bool
	markerFile string
}

func actionsOf(settings config.Readiness) actions {
	return actions{settings.Snapshot, settings.MarkerFile}
}

// firstReady tracks the progress of the actions.
type firstReady struct {
	mu sync.Mutex
	// done are the actions that have succeeded. A reload may ask for others.
	done actions
	// failure is the result of the last try, which was at the actions tried.
	tried   actions
	failure error
}

// missing describes the actions that have not succeeded yet, so that `master wait`
// returns only once the snapshot and the marker file exist.
func (f *firstReady) missing(wanted actions) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case wanted == f.done || wanted == actions{}:
		return nil
	case f.failure != nil && f.tried == wanted:
		return []string{f.failure.Error()}
	default:
		return []string{"the snapshot or marker file of first readiness"}
	}
}

// hasFailed reports whether the last try was at these actions, and failed.
func (f *firstReady) hasFailed(wanted actions) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.failure != nil && f.tried == wanted
}

func (f *firstReady) record(tried actions, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tried, f.failure = tried, err; err == nil {
		f.done = tried
	}
}

func (t *Tracker) actOnFirstReadiness(ctx context.Context) {
	const subject = "first readiness"
	wanted := actionsOf(t.Settings())
	if !t.firstReady.hasFailed(wanted) {
		t.Problems.Set(subject, nil)
	}
	if len(t.firstReady.missing(wanted)) == 0 || !t.standbysHaveLeaders() {
		return
	}
	if missing, err := t.missingInCluster(ctx); err != nil || len(missing) > 0 {
		return
	}
	err := t.perform(ctx, wanted)
	if ctx.Err() != nil {
		return
	}
	t.Problems.Report(subject, err)
	if t.firstReady.record(wanted, err); err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(firstReadyRetry):
		}
	}
}

// standbysHaveLeaders reports whether each component in Standby is behind a holder
// that has been seen to renew its Lease, and is not overdue.
func (t *Tracker) standbysHaveLeaders() bool {
	statuses := t.Statuses()
	return !slices.ContainsFunc(t.Leaders(), func(leader leaders.Leader) bool {
		status, _ := supervisor.Find(statuses, leader.Component)
		return status.State == supervisor.Standby && !leader.RenewalSeen
	})
}

func (t *Tracker) perform(ctx context.Context, wanted actions) error {
	if wanted.snapshot {
		if t.TakeSnapshot == nil {
			return errors.New("readiness.snapshot needs the embedded etcd; remove it")
		}
		if err := t.TakeSnapshot(ctx); err != nil {
			return fmt.Errorf("cannot save the snapshot: %w", err)
		}
	}
	if info, err := os.Stat(wanted.markerFile); wanted.markerFile == "" || err == nil && !info.IsDir() {
		return nil
	}
	if err := writeMarker(wanted.markerFile); err != nil {
		return fmt.Errorf("cannot write readiness.markerFile: %w", err)
	}
	t.Log.Info("The cluster is ready", "markerFile", wanted.markerFile)
	return nil
}

// writeMarker makes the file readable to all, because other users' scripts look for it.
func writeMarker(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := atomicfile.Write(path, []byte(time.Now().UTC().Format(time.RFC3339)+"\n")); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
}
