package rotation

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/pki"
	"github.com/master/master/pkg/component"
)

// retryInterval is the pause after a round of Follow that has failed.
const retryInterval = 5 * time.Second

func (r *Rotator) requestRound() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Follow applies what other masters announce, and completes the steps that a kill has
// interrupted, until ctx ends.
func (r *Rotator) Follow(ctx context.Context) error {
	informer := coreinformers.NewFilteredSecretInformer(r.Client, metav1.NamespaceSystem, 0, nil, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermEqualSelector("metadata.name", boardName).String()
	})
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { r.requestRound() }, UpdateFunc: func(_, _ any) { r.requestRound() }, DeleteFunc: func(any) { r.requestRound() },
	}); err != nil {
		return err
	}
	if slices.ContainsFunc(pki.Authorities, func(authority pki.Authority) bool {
		record, _ := r.Store.Rotation(authority) // a damaged record has stopped the start
		return record.Generation > 0
	}) {
		r.requestRound()
	}
	return component.Parallel(ctx, r.runRounds, func(ctx context.Context) error {
		informer.RunWithContext(ctx)
		return nil
	})
}

func (r *Rotator) runRounds(ctx context.Context) error {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-r.wake:
		case <-again:
		}
		err := r.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		r.OnProblem(err)
		if again = nil; err != nil {
			again = time.After(retryInterval)
		}
	}
}

func (r *Rotator) round(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	var errs []error
	// What is recorded here comes into force even while the API server is down.
	for _, authority := range pki.Authorities {
		current, err := r.Store.Rotation(authority)
		if err == nil {
			err = r.apply(ctx, authority, current)
		}
		errs = append(errs, err)
	}
	b, err := r.readBoard(ctx)
	if err := errors.Join(append(errs, err)...); err != nil {
		return err
	}
	for _, authority := range pki.Authorities {
		errs = append(errs, r.follow(ctx, b, authority))
	}
	return errors.Join(errs...)
}

func (r *Rotator) follow(ctx context.Context, b board, authority pki.Authority) error {
	current := r.enforced[authority]
	entry, found := b.announcement(authority)
	if !found {
		return r.publish(ctx, authority, current)
	}
	peers, err := r.Process.Peers(ctx)
	if err != nil {
		return errors.Join(err, r.publish(ctx, authority, current))
	}
	// A single master follows nobody, which is what makes it safe to replace a CA whose key has leaked.
	if !peers.exist() {
		return errors.Join(r.withdraw(ctx, authority, entry.Generation), r.publish(ctx, authority, current))
	}
	newer, err := r.newerRecord(b, authority, current)
	if err != nil {
		return err
	}
	if newer != nil {
		if !r.awaitTurn(ctx, authority, newer.Generation) {
			r.requestRound()
			return nil
		}
		if err := r.apply(ctx, authority, *newer); err != nil {
			return err
		}
		current = *newer
	}
	unpublished := r.publish(ctx, authority, current)
	reports := b.reports(authority, current.Generation)
	switch {
	case entry.Generation < current.Generation:
		// A command was forced while the API server was down.
		err = r.announce(ctx, authority, current, peers.Names, false)
	case !hasReported(reports, r.Process.Names()[0]):
		err = r.writeReport(ctx, authority, r.newReport(authority, current, peers, unpublished))
	case !current.InProgress() && !peers.Open && len(unconfirmed(peers, reports)) == 0:
		err = r.withdraw(ctx, authority, entry.Generation)
	}
	return errors.Join(err, unpublished)
}

// awaitTurn waits until the masters before this one have applied a generation, or have had the
// time to. It returns false if that generation is no longer the one to apply.
func (r *Rotator) awaitTurn(ctx context.Context, authority pki.Authority, generation int) (due bool) {
	began := time.Now()
	_ = wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
		b, err := r.readBoard(ctx)
		if entry, _ := b.announcement(authority); err == nil && entry.Generation == generation {
			own, reports := r.Process.Names(), b.reports(authority, generation)
			earlier := entry.Order[:max(0, slices.IndexFunc(entry.Order, func(name string) bool { return slices.Contains(own, name) }))]
			// The timeouts differ, so that the masters still take turns if the first has been killed.
			due = time.Since(began) > turnTimeout/2+time.Duration(len(earlier))*turnTimeout/4 ||
				!slices.ContainsFunc(earlier, func(name string) bool { return !hasReported(reports, name) })
			return due, nil
		}
		return true, nil
	})
	return due
}

// withdraw deletes an announcement that nobody needs, because the old CA's key opens it.
func (r *Rotator) withdraw(ctx context.Context, authority pki.Authority, generation int) error {
	return r.editBoard(ctx, func(b board) error {
		if entry, _ := b.announcement(authority); entry.Generation == generation {
			delete(b, string(authority))
		}
		return nil
	})
}
