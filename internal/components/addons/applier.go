package addons

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

const (
	// Polling sees what file notifications miss: swapped links, new mounts, network file systems.
	scanInterval = 400 * time.Millisecond
	// A pass that failed is repeated after scanInterval, doubling up to maxRetryInterval.
	maxRetryInterval = 10 * time.Second
	// auditInterval is how often the Record is looked for while nothing changes.
	auditInterval = 3 * time.Second
	// maxFirstPass bounds the time in Starting: each call to a dead webhook takes seconds.
	maxFirstPass = 15 * time.Second
)

// applier follows the folder for one term.
type applier struct {
	Options
	config  *rest.Config
	builtin []manifest
	owner   string

	client kubernetes.Interface
	// record is the last that this owner made.
	record Record
}

func (a *applier) work(ctx context.Context, ready func()) (err error) {
	defer time.AfterFunc(maxFirstPass, ready).Stop()
	if a.client, err = kubernetes.NewForConfig(a.config); err != nil {
		return err
	}
	found, err := ReadRecord(ctx, a.client)
	if err != nil && !errors.Is(err, ErrNoRecord) {
		return err
	}
	// What another folder had and ours lacks was not taken out of anything.
	if found.Owner == a.owner {
		a.record = Record{Earlier: slices.Concat(found.Applied, found.Earlier)}
	}
	files, err := scan(a.folder())
	for err == nil {
		files, err = a.follow(ctx, files, ready)
	}
	return err
}

// follow applies one state of the folder, again until all of it has succeeded,
// and returns the next state.
func (a *applier) follow(ctx context.Context, files listing, ready func()) (listing, error) {
	state, err := newRollout(load(files, a.builtin), a.config)
	if err != nil {
		return files, err
	}
	latest, due, pause, finished := files, time.Now(), scanInterval, false
	for {
		switch {
		case latest.stamp != files.stamp || time.Now().Before(due):
		case !finished:
			finished = a.pass(ctx, state, files)
			ready()
			due, pause = time.Now().Add(pause), min(2*pause, maxRetryInterval)
		case a.recordIsLost(ctx):
			return files, nil
		default:
			due = time.Now().Add(auditInterval)
		}
		previous := latest
		if latest, err = a.rescan(ctx, scanInterval); err != nil {
			return files, err
		}
		// Two looks must agree, so that a file is not read while it is being written.
		if latest.stamp != files.stamp && latest.stamp == previous.stamp {
			return latest, nil
		}
	}
}

// recordIsLost notices a cluster that was restored under a running unit, and a
// Record that someone has deleted. Either would keep `master wait` waiting.
func (a *applier) recordIsLost(ctx context.Context) bool {
	stored, err := ReadRecord(ctx, a.client)
	// With election off, another copy may be writing it too.
	return errors.Is(err, ErrNoRecord) || err == nil && stored.Owner == a.owner && stored.Revision != a.record.Revision
}

func (a *applier) rescan(ctx context.Context, after time.Duration) (listing, error) {
	select {
	case <-ctx.Done():
		return listing{}, context.Cause(ctx)
	case <-time.After(after):
		return scan(a.folder())
	}
}

// pass reports whether it has left nothing to retry.
func (a *applier) pass(ctx context.Context, state *rollout, files listing) (finished bool) {
	failures := state.apply(ctx)
	lease := a.lease()
	next := Record{Owner: a.owner, LeaseNamespace: lease.Namespace, LeaseName: lease.Name, Applied: state.applied}
	settled := true
	if a.Prune {
		next.Earlier = absentFrom(state.applied, slices.Concat(a.record.Applied, a.record.Earlier))
		switch {
		case len(next.Earlier) == 0 || len(failures) > 0 || len(state.mistakes) > 0:
		case state.hollow:
			klog.Warningf("Nothing is pruned while %s has no objects, or a file of zero bytes", a.folder())
		default:
			if settled = a.staysUnchanged(ctx, files); settled {
				next.Earlier, failures = prune(ctx, state.client, next.Earlier)
			}
		}
	}
	if settled {
		next.Revision = a.revision(files)
	}
	next.Problems = summarize(slices.Concat(state.mistakes, failures))
	for _, problem := range next.Problems {
		if !slices.Contains(a.record.Problems, problem) {
			klog.FromContext(ctx).Error(nil, problem)
		}
	}
	a.record = next
	err := next.write(ctx, a.client)
	if err != nil {
		klog.FromContext(ctx).Error(err, "Cannot record what was applied; will retry")
	}
	return err == nil && settled && len(failures) == 0
}
