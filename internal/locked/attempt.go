package locked

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	componentconfig "k8s.io/component-base/config"

	"github.com/master/master/internal/election"
	"github.com/master/master/internal/pacing"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

// Attempt implements component.Attempt. Its other methods are for the built-in
// components that need more than one Lease.
type Attempt struct {
	component Component
	host      Host
	progress  *supervisor.Attempt
	unfenced  *rest.Config
	lease     componentconfig.LeaderElectionConfiguration
	fence     *election.Fence
}

func newAttempt(c Component, host Host, progress *supervisor.Attempt, client *rest.Config, lease componentconfig.LeaderElectionConfiguration) *Attempt {
	a := &Attempt{component: c, host: host, progress: progress, unfenced: client, lease: lease}
	a.fence = a.newFence()
	return a
}

func (a *Attempt) newFence() *election.Fence {
	fence := &election.Fence{}
	if a.host.OnFenced != nil {
		fence.OnRefuse = func() { a.host.OnFenced(a.component.Name) }
	}
	return fence
}

// Progress is where the attempt reports its state.
func (a *Attempt) Progress() *supervisor.Attempt { return a.progress }

// ClientConfig implements component.Attempt.
func (a *Attempt) ClientConfig() *rest.Config { return a.behind(a.fence) }

func (a *Attempt) behind(fences ...*election.Fence) *rest.Config {
	client := rest.CopyConfig(a.unfenced)
	for _, fence := range fences {
		client.Wrap(fence.Wrap)
	}
	// Outside the fences, which so check a write after it has waited.
	client.Wrap(pacing.Wrap)
	return client
}

// Lead implements component.Attempt.
func (a *Attempt) Lead(ctx context.Context, work component.Work) error {
	return a.elect(ctx, a.lease, a.fence, reporter{a}, func(term context.Context) error {
		// The supervisor hears of the term's end at once, and not only when work
		// returns, which it may never do.
		defer context.AfterFunc(term, func() { a.progress.Fail(classify(context.Cause(term))) })()
		return work(term, a.progress.Running)
	})
}

func (a *Attempt) elect(ctx context.Context, lease componentconfig.LeaderElectionConfiguration, fence *election.Fence,
	observer election.Observer, work func(context.Context) error,
) error {
	// With a connection and a rate limiter of its own, a renewal never queues
	// behind the component's work.
	dialer := connrotation.NewDialer((&net.Dialer{KeepAlive: 30 * time.Second}).DialContext)
	defer dialer.CloseAll()
	client := rest.CopyConfig(a.unfenced)
	client.Dial, client.QPS, client.UserAgent = dialer.DialContext, -1, client.UserAgent+"/leader-election"
	leases, err := coordinationclient.NewForConfig(client)
	if err != nil {
		return err
	}
	elector := &election.Elector{Config: lease, Leases: leases.Leases(lease.ResourceNamespace), Fence: fence, Process: a.host.Process, Observer: observer}
	return classify(elector.Lead(ctx, work))
}

func classify(err error) error {
	switch {
	case errors.Is(err, election.ErrLeaseLost):
		return supervisor.Because(supervisor.ReasonLeaseLost, err)
	case errors.Is(err, election.ErrWorkReturned):
		return supervisor.Because(supervisor.ReasonReturned, err)
	default:
		return err
	}
}

// reporter turns the election of an attempt's own Lease into its status.
type reporter struct{ *Attempt }

func (a reporter) reportHolder(holder string) {
	if !a.lease.LeaderElect {
		a.progress.SetLease(nil)
		return
	}
	a.progress.SetLease(&supervisor.Lease{Namespace: a.lease.ResourceNamespace, Name: a.lease.ResourceName, Holder: holder})
}

func (a reporter) Standby(holder string) {
	a.reportHolder(holder)
	a.progress.Standby()
}

func (a reporter) Unreachable(err error) {
	a.progress.Waiting(fmt.Sprintf("cannot reach its Lease: %v", err))
}

func (a reporter) Won(holder string) {
	a.progress.Starting()
	a.reportHolder(holder)
}

func (a reporter) Renewed(took time.Duration, err error) {
	if a.host.OnRenewal != nil {
		a.host.OnRenewal(a.component.Name, took, err)
	}
}

func (a reporter) Released() { a.reportHolder("") }
