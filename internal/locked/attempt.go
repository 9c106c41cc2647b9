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
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

// attempt implements component.Attempt, and observes its own election.
type attempt struct {
	name     string
	host     Host
	progress *supervisor.Attempt
	unfenced *rest.Config
	lease    componentconfig.LeaderElectionConfiguration
	fence    *election.Fence
}

func newAttempt(name string, host Host, progress *supervisor.Attempt, client *rest.Config, lease componentconfig.LeaderElectionConfiguration) *attempt {
	a := &attempt{name: name, host: host, progress: progress, unfenced: client, lease: lease, fence: &election.Fence{}}
	if host.OnFenced != nil {
		a.fence.OnRefuse = func() { host.OnFenced(name) }
	}
	return a
}

func (a *attempt) ClientConfig() *rest.Config {
	client := rest.CopyConfig(a.unfenced)
	client.Wrap(a.fence.Wrap)
	return client
}

func (a *attempt) Lead(ctx context.Context, work component.Work) error {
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
	elector := &election.Elector{
		Config: a.lease, Leases: leases.Leases(a.lease.ResourceNamespace),
		Fence: a.fence, Process: a.host.Process, Observer: a,
	}
	return classify(elector.Lead(ctx, func(term context.Context) error {
		// The supervisor hears of the term's end at once, and not only when work
		// returns, which it may never do.
		defer context.AfterFunc(term, func() { a.progress.Fail(classify(context.Cause(term))) })()
		return work(term, a.progress.Running)
	}))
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

func (a *attempt) reportHolder(holder string) {
	if !a.lease.LeaderElect {
		a.progress.SetLease(nil)
		return
	}
	a.progress.SetLease(&supervisor.Lease{Namespace: a.lease.ResourceNamespace, Name: a.lease.ResourceName, Holder: holder})
}

func (a *attempt) Standby(holder string) {
	a.reportHolder(holder)
	a.progress.Standby()
}

func (a *attempt) Unreachable(err error) {
	a.progress.Waiting(fmt.Sprintf("cannot reach its Lease: %v", err))
}

func (a *attempt) Won(holder string) {
	a.progress.Starting()
	a.reportHolder(holder)
}

func (a *attempt) Renewed(took time.Duration, err error) {
	if a.host.OnRenewal != nil {
		a.host.OnRenewal(a.name, took, err)
	}
}

func (a *attempt) Released() { a.reportHolder("") }
