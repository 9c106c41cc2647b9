package locked

import (
	"context"
	"time"

	"k8s.io/client-go/rest"
	componentconfig "k8s.io/component-base/config"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/election"
)

// Second is a further Lease that a leader takes during its own term.
type Second struct {
	first *Attempt
	lease componentconfig.LeaderElectionConfiguration
	fence *election.Fence
}

// Second returns another Lease with the timings of the attempt's own.
func (a *Attempt) Second(namespace, name string) *Second {
	lease := a.lease
	lease.ResourceNamespace, lease.ResourceName = namespace, name
	return &Second{first: a, lease: lease, fence: a.newFence()}
}

// ClientConfig is for clients that can write only while both Leases are held.
func (s *Second) ClientConfig() *rest.Config { return s.first.behind(s.first.fence, s.fence) }

// Hold waits for the Lease, and runs work for one term. It returns what ended
// the term, and leaves it to the caller whether that fails the attempt.
func (s *Second) Hold(ctx context.Context, work func(context.Context) error) error {
	if admin := s.first.host.Admin; admin != nil {
		if err := s.first.component.SecondGrant(s.lease.ResourceNamespace, s.lease.ResourceName).Apply(ctx, admin); err != nil {
			return err
		}
	}
	log := klog.FromContext(ctx).WithValues("lease", klog.KRef(s.lease.ResourceNamespace, s.lease.ResourceName))
	return s.first.elect(ctx, s.lease, s.fence, secondObserver{log}, work)
}

// secondObserver only logs: the component's state follows its first Lease.
type secondObserver struct{ log klog.Logger }

func (o secondObserver) Unreachable(err error)      { o.log.Error(err, "Cannot reach a second Lease") }
func (o secondObserver) Won(holder string)          { o.log.Info("Took a second Lease", "holder", holder) }
func (secondObserver) Standby(string)               {}
func (secondObserver) Renewed(time.Duration, error) {}
func (secondObserver) Released()                    {}
