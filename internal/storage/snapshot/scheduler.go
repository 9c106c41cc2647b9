package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/internal/telemetry/problems"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

const (
	tick = time.Second
	// retryInterval is the longest wait after a save or a command has failed. It is
	// also how long a cluster with no snapshot waits for its first.
	retryInterval = time.Minute
)

// Scheduler takes the snapshots that a running process takes by itself, and runs
// the user's command for each.
type Scheduler struct {
	Dir      datadir.Dir
	Log      *slog.Logger
	Problems *problems.List
	// Config returns the current configuration.
	Config func() *config.Config
	// EtcdRunning reports whether a scheduled snapshot can be taken now.
	EtcdRunning func() bool

	// saving allows one save at a time.
	saving sync.Mutex

	mu                     sync.Mutex
	newest                 time.Time
	saveFailed, copyFailed bool
	// uncopied are the files for which the user's command has yet to succeed.
	uncopied []string
}

func (s *Scheduler) locked(use func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	use()
}

// Last returns the time of the newest snapshot, which is zero if there is none,
// and whether the last save or the last run of the user's command failed.
func (s *Scheduler) Last() (taken time.Time, failed bool) {
	s.locked(func() { taken, failed = s.newest, s.saveFailed || s.copyFailed })
	return taken, failed
}

// Take saves a snapshot, and reports the outcome in the log and the status. It
// does nothing if the reason is FirstReady and the cluster has such a snapshot.
func (s *Scheduler) Take(ctx context.Context, reason Reason) error {
	cfg := s.Config()
	store := NewStore(s.Dir, Directory(cfg))
	s.saving.Lock()
	defer s.saving.Unlock()
	if reason == FirstReady {
		earlier, _ := store.Own(ctx) // the save reports a bad directory
		if slices.ContainsFunc(earlier, func(entry Entry) bool { return entry.Reason == reason }) {
			return nil
		}
	}
	// A snapshot must leave enough free space for etcd to keep accepting writes.
	size, _ := datastore.Size(s.Dir) // the save reports a missing database
	reserve := datadir.MustParseBytes(cfg.Etcd.MinFreeSpace) + size
	if reason == Rescue {
		reserve = 0 // etcd accepts no writes anyway
	}
	saved, err := store.Save(ctx, Options{Reason: reason, Reserve: reserve, Recipients: cfg.Snapshots.Recipients})
	if err != nil && ctx.Err() != nil {
		return ctx.Err()
	}
	if err == nil {
		s.Log.Info("Saved a snapshot", "file", saved.File)
		var omitted []error
		for _, why := range saved.Omitted {
			omitted = append(omitted, errors.New(why))
		}
		s.Problems.Report("files left out of the last snapshot", errors.Join(omitted...))
		s.locked(func() { s.newest, s.uncopied = saved.Created, append(s.uncopied, saved.File) })
		if reason == Scheduled {
			err = store.Prune(ctx, cfg.Snapshots.Keep, saved.File)
		}
	}
	s.locked(func() { s.saveFailed = err != nil })
	s.Problems.Report("snapshots", err)
	return err
}

// Run takes the scheduled snapshots until ctx ends. The user's command runs in a
// goroutine of its own, so that a slow or failing command delays no save.
func (s *Scheduler) Run(ctx context.Context) error {
	return component.Parallel(ctx, s.saveOnSchedule, s.copyNewSnapshots)
}

// saveOnSchedule measures the interval from the newest stored snapshot, so that a
// restart does not shift the schedule.
func (s *Scheduler) saveOnSchedule(ctx context.Context) error {
	if earlier, _ := NewStore(s.Dir, Directory(s.Config())).Own(ctx); len(earlier) > 0 {
		s.locked(func() { s.newest = earlier[len(earlier)-1].Created })
	}
	tried, scheduled := time.Now(), false
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		interval := s.Config().Snapshots.Interval
		if interval == 0 && scheduled {
			s.Problems.Set("snapshots", nil) // no later save would clear it
		}
		scheduled = interval > 0
		newest, _ := s.Last()
		// A snapshot from the future means that the clock has been set back.
		due := time.Since(newest) >= interval || time.Until(newest) > 0
		if interval > 0 && due && time.Since(tried) >= min(interval, retryInterval) && s.EtcdRunning() {
			tried = time.Now()
			_ = s.Take(ctx, Scheduled) // Take has reported its failure
		}
	}, tick)
	return nil
}

func (s *Scheduler) copyNewSnapshots(ctx context.Context) error {
	var failedAt time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		var files []string
		s.locked(func() { files = slices.Clone(s.uncopied) })
		newest, _ := s.Last()
		if len(files) == 0 || time.Since(failedAt) < retryInterval && newest.Before(failedAt) {
			return
		}
		var failure error
		for _, file := range files {
			if err := s.copy(ctx, file); err != nil {
				failure, failedAt = fmt.Errorf("it failed for %s: %w", file, err), time.Now()
				continue
			}
			s.locked(func() { s.uncopied = slices.DeleteFunc(s.uncopied, func(other string) bool { return other == file }) })
		}
		if ctx.Err() == nil {
			s.locked(func() { s.copyFailed = failure != nil })
			s.Problems.Report("snapshots.command", failure)
		}
	}, tick)
	return nil
}

func (s *Scheduler) copy(ctx context.Context, file string) error {
	cfg := s.Config().Snapshots
	if _, err := os.Stat(file); len(cfg.Command) == 0 || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	// The file may have waited since before a reload, and the command may now lead to a less trusted place.
	if len(cfg.Recipients) > 0 && !strings.HasSuffix(file, EncryptedExtension) {
		s.Log.Warn("Not running snapshots.command for a snapshot that is not encrypted, because snapshots.recipients is now set", "file", file)
		return nil
	}
	return RunCommand(ctx, cfg.Command, file)
}
