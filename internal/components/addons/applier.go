package addons

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/files/abridge"
)

const (
	// Polling sees what file notifications miss: swapped links, new mounts, network file systems.
	scanInterval = 400 * time.Millisecond
	// A pass that failed is repeated after scanInterval, doubling up to maxRetryInterval.
	maxRetryInterval = 10 * time.Second
	// auditInterval is how often the applier checks the stored Record while nothing changes.
	auditInterval = 3 * time.Second
	// maxFirstPass bounds the time in Starting: each call to a dead webhook takes seconds.
	maxFirstPass = 15 * time.Second
)

// applier keeps the cluster in sync with the folder for one term.
type applier struct {
	Options
	config  *rest.Config
	builtin []manifest
	owner   string

	client kubernetes.Interface
	// record is the last Record that this owner wrote.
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
	// Only this owner's objects may be pruned. An object from another master's folder
	// was never removed from ours.
	if found.Owner == a.owner {
		a.record = Record{Earlier: slices.Concat(found.Applied, found.Earlier)}
	}
	files, err := scan(a.folder())
	for err == nil {
		files, err = a.follow(ctx, files, ready)
	}
	return err
}

// follow applies one state of the folder, retrying until every manifest succeeds.
// It returns the next state to apply.
func (a *applier) follow(ctx context.Context, files listing, ready func()) (listing, error) {
	state, err := newRollout(load(files.build(ctx), a.builtin), a.config)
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
		// Two scans must agree, so that a file is not read while it is being written.
		if latest.stamp != files.stamp && latest.stamp == previous.stamp {
			return latest, nil
		}
	}
}

// recordIsLost reports whether the Record was deleted, or was rolled back by a
// restore of the cluster while this component ran. Either would block `master
// wait`.
func (a *applier) recordIsLost(ctx context.Context) bool {
	stored, err := ReadRecord(ctx, a.client)
	// With leader election off, another replica may also be writing the Record.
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

// pass applies the pending manifests, prunes, and writes the Record. It reports
// whether nothing is left to retry.
func (a *applier) pass(ctx context.Context, state *rollout, files listing) (finished bool) {
	failures := state.apply(ctx)
	lease := a.lease()
	next := Record{Owner: a.owner, LeaseNamespace: lease.Namespace, LeaseName: lease.Name, Applied: state.applied}
	settled := true
	if a.Prune {
		next.Earlier = absentFrom(state.applied, slices.Concat(a.record.Applied, a.record.Earlier))
		switch {
		case len(next.Earlier) == 0 || len(failures) > 0 || len(state.mistakes) > 0:
		case state.maybeIncomplete:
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
	next.Problems = abridge.List(slices.Concat(state.mistakes, failures), abridge.MaxErrors)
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
