package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/snapshot"
	"github.com/master/master/internal/supervisor"
)

const (
	snapshotTick = time.Second
	// snapshotRetry is the longest wait after a save or a command has failed. It is
	// also how long a cluster with no snapshot waits for its first.
	snapshotRetry = time.Minute
)

// snapshots is the state of the snapshots that the process takes by itself.
type snapshots struct {
	// saving allows one at a time.
	saving sync.Mutex

	mu                     sync.Mutex
	newest                 time.Time
	saveFailed, copyFailed bool
	// uncopied are the files for which the user's command has yet to succeed.
	uncopied []string
}

func (s *snapshots) update(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// lastSnapshot returns the time of the newest snapshot, which is zero if there is
// none, and whether the last save or the last run of the user's command failed.
func (p *process) lastSnapshot() (taken time.Time, failed bool) {
	s := &p.upkeep.snapshots
	s.update(func() { taken, failed = s.newest, s.saveFailed || s.copyFailed })
	return taken, failed
}

func (p *process) shelf() snapshot.Shelf {
	resolved := p.plane.Load()
	return snapshot.ShelfOf(resolved.Dir, resolved.SnapshotDirectory())
}

// takeSnapshot saves one and reports the outcome in the log and the status. It
// does nothing in a process without etcd, or for a second snapshot.FirstReady.
func (p *process) takeSnapshot(ctx context.Context, reason snapshot.Reason) error {
	resolved, shelf, s := p.plane.Load(), p.shelf(), &p.upkeep.snapshots
	if !resolved.Runs(etcd.Name) {
		return nil
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	if reason == snapshot.FirstReady {
		earlier, _ := shelf.Own(ctx) // the save reports a bad directory
		if slices.ContainsFunc(earlier, func(entry snapshot.Entry) bool { return entry.Reason == reason }) {
			return nil
		}
	}
	// A snapshot must not be what brings the disk to where writes are refused.
	size, _ := etcd.DatabaseSize(resolved.Dir) // the save reports a missing one
	file, manifest, err := shelf.Save(ctx, reason, resolved.MinFreeSpace()+size)
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		p.log.Info("Saved a snapshot", "file", file)
		var omitted []error
		for _, reason := range manifest.Omitted {
			omitted = append(omitted, errors.New(reason))
		}
		p.noteProblem("files left out of the last snapshot", errors.Join(omitted...))
		s.update(func() { s.newest, s.uncopied = manifest.Created, append(s.uncopied, file) })
		if reason == snapshot.Scheduled {
			err = shelf.Prune(ctx, resolved.Config.Snapshots.Keep, file)
		}
	}
	s.update(func() { s.saveFailed = err != nil })
	p.noteProblem("snapshots", err)
	return err
}

// scheduleSnapshots counts from the newest on the shelf, so that restarts neither
// put the next one off nor bring it forward.
func (p *process) scheduleSnapshots(ctx context.Context) error {
	s := &p.upkeep.snapshots
	if earlier, _ := p.shelf().Own(ctx); len(earlier) > 0 {
		s.update(func() { s.newest = earlier[len(earlier)-1].Created })
	}
	for tried := time.Now(); pause(ctx, snapshotTick); {
		interval := p.plane.Load().Config.Snapshots.Interval
		newest, _ := p.lastSnapshot()
		// One from the future means that the clock has been set back.
		due := time.Since(newest) >= interval || time.Until(newest) > 0
		if interval > 0 && due && time.Since(tried) >= min(interval, snapshotRetry) && p.isRunning(etcd.Name) {
			tried = time.Now()
			_ = p.takeSnapshot(ctx, snapshot.Scheduled) // it has reported its failure
		}
	}
	return nil
}

func (p *process) isRunning(component string) bool {
	return slices.ContainsFunc(p.statuses(), func(status supervisor.Status) bool {
		return status.Name == component && status.State == supervisor.Running
	})
}

// copySnapshots runs the user's command apart from the saves, which a slow or
// failing one must not hold up.
func (p *process) copySnapshots(ctx context.Context) error {
	s := &p.upkeep.snapshots
	var failedAt time.Time
	for pause(ctx, snapshotTick) {
		var files []string
		s.update(func() { files = slices.Clone(s.uncopied) })
		newest, _ := p.lastSnapshot()
		if len(files) == 0 || time.Since(failedAt) < snapshotRetry && newest.Before(failedAt) {
			continue
		}
		var failure error
		for _, file := range files {
			if err := p.copySnapshot(ctx, file); err != nil {
				failure, failedAt = fmt.Errorf("it failed for %s: %w", file, err), time.Now()
				continue
			}
			s.update(func() { s.uncopied = slices.DeleteFunc(s.uncopied, func(other string) bool { return other == file }) })
		}
		if ctx.Err() == nil {
			s.update(func() { s.copyFailed = failure != nil })
			p.noteProblem("snapshots.command", failure)
		}
	}
	return nil
}

func (p *process) copySnapshot(ctx context.Context, file string) error {
	command := p.plane.Load().Config.Snapshots.Command
	if _, err := os.Stat(file); len(command) == 0 || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return snapshot.RunCommand(ctx, command, file)
}
