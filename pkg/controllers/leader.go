package controllers

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/util/retry"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

// drainTimeout is how long the other controllers wait for a group to stop,
// before they start without its controllers.
const drainTimeout = 3 * time.Second

// errReassigned ends a term in order to begin one with other controllers.
var errReassigned = supervisor.Because(supervisor.ReasonReconfigured, errors.New("the controllers were reassigned"))

// leader is one term on the main Lease.
type leader struct {
	*layout
	attempt builtin.Attempt
	set     controllerSet
}

func (l leader) work(ctx context.Context, ready func()) error {
	current, err := l.publish(ctx, func(found assignment) assignment { return found.toward(l.groups) })
	if err != nil {
		return err
	}
	if len(current.Draining) > 0 {
		briefly, cancel := context.WithTimeout(ctx, drainTimeout)
		defer cancel()
		if l.drain(briefly, current.Draining) == nil {
			current.Draining = nil
		}
	}

	var tasks []func(context.Context) error
	if len(current.Draining) > 0 {
		ready = func() {
			l.attempt.Impaired(fmt.Sprintf("waits for the holders of these Leases to stop, before their controllers can move: %v", current.Draining))
		}
		tasks = append(tasks, func(ctx context.Context) error {
			if err := l.drain(ctx, current.Draining); err != nil {
				return err
			}
			return errReassigned
		})
	}
	if l.migrated.Lease != "" {
		// As in upstream, the migration Lease is held only together with the main Lease. That
		// keeps the rollout of a changed migration configuration safe.
		migration := l.attempt.AdditionalLease(l.migrated.lease())
		tasks = append(tasks, func(ctx context.Context) error {
			return migration.Hold(ctx, func(ctx context.Context) error {
				return l.set.run(ctx, migration.ClientConfig(), stockInformers+"-migrated", current.withoutDraining(l.migrated.Controllers), func() {})
			})
		})
	}
	return component.Parallel(ctx, append(tasks, func(ctx context.Context) error {
		return l.set.run(ctx, l.attempt.ClientConfig(), stockInformers, current.withoutDraining(l.main.Controllers), ready)
	})...)
}

// drain briefly acquires each old group's Lease, which proves that the group has
// stopped. It then publishes the assignment that this configuration wants.
func (l leader) drain(ctx context.Context, old []share) error {
	held := errors.New("held")
	for _, group := range old {
		err := l.attempt.AdditionalLease(group.lease()).Hold(ctx, func(context.Context) error { return held })
		if !errors.Is(err, held) {
			return err
		}
	}
	_, err := l.publish(ctx, func(assignment) assignment { return assignment{}.toward(l.groups) })
	return err
}

// publish changes the assignment, through the fence like any other write.
func (l leader) publish(ctx context.Context, change func(assignment) assignment) (published assignment, err error) {
	client, err := coordinationclient.NewForConfig(l.attempt.ClientConfig())
	if err != nil || !l.elects {
		return published, err
	}
	leases := client.Leases(l.main.Namespace)
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		main, err := leases.Get(ctx, l.main.Lease, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if published = change(readAssignment(main)); published.writeTo(main) {
			_, err = leases.Update(ctx, main, metav1.UpdateOptions{})
		}
		return err
	})
	if err != nil {
		return published, fmt.Errorf("assigning controllers to groups: %w", err)
	}
	return published, nil
}
