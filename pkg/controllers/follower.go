package controllers

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/sets"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/kubernetes"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/election"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// follower is a group, which runs what the main Lease assigns to it.
type follower struct {
	main, own       share
	disabledInStock bool
}

// describe returns the group's settings that are not upstream flags, for `config view`.
func (f follower) describe(origin string) config.Args {
	return config.Args{
		{Name: "group", Value: f.own.String(), Origin: origin},
		{Name: "main-lease", Value: f.main.lease().String(), Origin: origin},
		{Name: "disabled-in-stock", Value: strconv.FormatBool(f.disabledInStock), Origin: origin},
	}
}

// assigned returns the controllers that the group may run, or the reason why it may run none.
func (f follower) assigned(main *coordinationv1.Lease) (controllers []string, whyNone string) {
	if holder := stockHolder(main); holder != "" {
		if f.disabledInStock {
			return f.own.Controllers, ""
		}
		return nil, fmt.Sprintf("a stock controller manager, %s, holds %s and may be running this group's controllers; disable them there and set the group's disabledInStock",
			holder, f.main.lease())
	}
	for _, group := range readAssignment(main).Groups {
		if group.lease() == f.own.lease() {
			return group.Controllers, ""
		}
	}
	return nil, fmt.Sprintf("the holder of %s has not assigned it any controllers; that process's configuration must have this group too", f.main.lease())
}

// stockHolder returns the holder of a Lease if that is a stock program, and otherwise "".
func stockHolder(lease *coordinationv1.Lease) string {
	if holder := ptr.Deref(lease.Spec.HolderIdentity, ""); !election.IsMasters(holder) {
		return holder
	}
	return ""
}

// confirm checks that the group may still run controllers, now that it holds its Lease.
// Beside a stock controller manager, it also adds the group to the assignment. That update
// conflicts with a master's acquisition of the main Lease, so either the master finds the
// group, or the group finds the master.
func (f follower) confirm(ctx context.Context, leases coordinationclient.LeaseInterface, controllers []string) error {
	return retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		// This read bypasses the cache, because it must be ordered after the Lease was acquired.
		main, err := leases.Get(ctx, f.main.Lease, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if now, whyNone := f.assigned(main); whyNone != "" || !slices.Equal(now, controllers) {
			return errReassigned
		}
		if stockHolder(main) == "" || !readAssignment(main).with(f.own).writeTo(main) {
			return nil
		}
		if _, err := leases.Update(ctx, main, metav1.UpdateOptions{}); err != nil {
			return fmt.Errorf("recording the group on the Lease %s: %w", f.main.lease(), err)
		}
		return nil
	})
}

func (f follower) run(ctx context.Context, attempt builtin.Attempt, set controllerSet) error {
	client, err := kubernetes.NewForConfig(attempt.ClientConfig())
	if err != nil {
		return err
	}
	main, err := watchLease(client, f.main.lease())
	if err != nil {
		return err
	}
	return component.Parallel(ctx, main.run, func(ctx context.Context) error {
		var controllers []string
		if err := main.until(ctx, func(lease *coordinationv1.Lease) bool {
			var whyNone string
			if controllers, whyNone = f.assigned(lease); whyNone != "" {
				attempt.WaitingForPeer(whyNone)
			}
			return whyNone == ""
		}); err != nil {
			return err
		}
		attempt.Starting()
		changed := func(lease *coordinationv1.Lease) bool {
			now, _ := f.assigned(lease)
			return !slices.Equal(now, controllers)
		}
		work := func(ctx context.Context, ready func()) error {
			if err := f.confirm(ctx, client.CoordinationV1().Leases(f.main.Namespace), controllers); err != nil {
				return err
			}
			// The leader may be a different program, with controllers that this one lacks.
			if unknown := sets.New(controllers...).Delete(set.registry.names()...); unknown.Len() > 0 {
				ready = func() {
					attempt.Impaired(fmt.Sprintf("this program lacks the assigned controllers %s; run the same program as the holder of %s",
						strings.Join(sets.List(unknown), ", "), f.main.lease()))
				}
			}
			return set.run(ctx, attempt.ClientConfig(), f.own.Lease, controllers, ready)
		}
		return component.Parallel(ctx,
			func(ctx context.Context) error { return attempt.Lead(ctx, work) },
			func(ctx context.Context) error {
				if err := main.until(ctx, changed); err != nil {
					return err
				}
				return errReassigned
			})
	})
}

// watchedLease follows one Lease, for one reader at a time.
type watchedLease struct {
	name     cache.ObjectName
	informer cache.SharedIndexInformer
	changed  chan struct{}
}

func watchLease(client kubernetes.Interface, name cache.ObjectName) (watchedLease, error) {
	w := watchedLease{name: name, changed: make(chan struct{}, 1)}
	w.informer = coordinationinformers.NewFilteredLeaseInformer(client, name.Namespace, 0, nil, func(list *metav1.ListOptions) {
		list.FieldSelector = fields.OneTermEqualSelector("metadata.name", name.Name).String()
	})
	signal := func(any) {
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
	_, err := w.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: signal, DeleteFunc: signal, UpdateFunc: func(_, lease any) { signal(lease) },
	})
	return w, err
}

func (w watchedLease) run(ctx context.Context) error {
	w.informer.RunWithContext(ctx)
	return nil
}

// until returns once the Lease satisfies done. A missing Lease counts as empty.
func (w watchedLease) until(ctx context.Context, done func(*coordinationv1.Lease) bool) error {
	cache.WaitFor(ctx, "", w.informer.HasSyncedChecker())
	for ctx.Err() == nil {
		lease := &coordinationv1.Lease{}
		if cached, found, _ := w.informer.GetStore().GetByKey(w.name.String()); found {
			lease = cached.(*coordinationv1.Lease)
		}
		if done(lease) {
			return nil
		}
		select {
		case <-w.changed:
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
