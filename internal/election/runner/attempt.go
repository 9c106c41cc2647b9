package runner

import (
	"context"
	"errors"
	"net"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
	componentconfig "k8s.io/component-base/config"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/election/pacing"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

// firstWriteTimeout is how long a start waits for the objects of the component's grant.
// They are normally written well within it, and they include the Lease's namespace.
const firstWriteTimeout = 3 * time.Second

// attempt implements builtin.Attempt.
type attempt struct {
	*supervisor.Attempt
	host components.Host
	// grant has the same name as the component.
	grant    rbac.Grant
	unfenced *rest.Config
	lease    componentconfig.LeaderElectionConfiguration
	fence    *election.Fence
	// rivals is nil if the Lease must keep the durations that the user has set.
	rivals *election.Rivals
}

// publicAttempt offers the methods of component.Attempt and no others.
type publicAttempt struct{ attempt *attempt }

func (p publicAttempt) ClientConfig() *rest.Config { return p.attempt.ClientConfig() }

func (p publicAttempt) Lead(ctx context.Context, work component.Work) error {
	return p.attempt.Lead(ctx, work)
}

// run waits for the API server, grants the component its rights, and runs it.
func (a *attempt) run(ctx context.Context, plan component.Plan) error {
	a.fence = a.newFence()
	reporter{a}.reportHolder("")
	api, err := apiReady(a.unfenced)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	if err := a.Await(ctx, api); err != nil {
		return err
	}
	defer a.hold(ctx, a.grant, firstWriteTimeout)()
	if plan.Builtin.Run != nil {
		return plan.Builtin.Run(ctx, a)
	}
	return plan.Run(ctx, publicAttempt{a})
}

// hold puts a grant in force until release is called, if this process runs the API server.
func (a *attempt) hold(ctx context.Context, grant rbac.Grant, wait time.Duration) (release func()) {
	if a.host.Admin == nil {
		return func() {}
	}
	return a.host.Grants.Hold(ctx, grant, a.host.Admin, wait)
}

func (a *attempt) newFence() *election.Fence {
	return &election.Fence{OnRefuse: func() { a.host.OnFenced(a.grant.Name) }}
}

func (a *attempt) ClientConfig() *rest.Config { return a.behind(a.fence) }

func (a *attempt) behind(fences ...*election.Fence) *rest.Config {
	client := rest.CopyConfig(a.unfenced)
	for _, fence := range fences {
		client.Wrap(fence.Wrap)
	}
	// The pacer wraps the fences, so a write that waited in the pacer is checked afterwards.
	client.Wrap(pacing.Wrap)
	return client
}

func (a *attempt) Lead(ctx context.Context, work func(ctx context.Context, ready func()) error) error {
	return a.elect(ctx, a.lease, a.fence, reporter{a}, func(term context.Context) error {
		// The supervisor must learn immediately that the term has ended, because work may never return.
		defer context.AfterFunc(term, func() { a.Fail(classify(context.Cause(term))) })()
		return work(term, a.Running)
	})
}

func (a *attempt) elect(ctx context.Context, lease componentconfig.LeaderElectionConfiguration, fence *election.Fence,
	observer election.Observer, work func(context.Context) error,
) error {
	// The Lease client has its own connection and no rate limit, so a renewal never queues
	// behind the component's other requests.
	dialer := connrotation.NewDialer((&net.Dialer{KeepAlive: 30 * time.Second}).DialContext)
	defer dialer.CloseAll()
	client := rest.CopyConfig(a.unfenced)
	client.Dial, client.QPS, client.UserAgent = dialer.DialContext, -1, client.UserAgent+"/leader-election"
	if a.rivals != nil {
		client.Wrap(a.rivals.MarkOwn)
	}
	leases, err := coordinationclient.NewForConfig(client)
	if err != nil {
		return err
	}
	elector := &election.Elector{
		Config: lease, Leases: leases.Leases(lease.ResourceNamespace), Fence: fence, Process: a.host.Process, Observer: observer, Rivals: a.rivals,
	}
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
