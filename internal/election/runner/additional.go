package runner

import (
	"context"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/kube/rbac"
)

// additionalLease implements builtin.AdditionalLease.
type additionalLease struct {
	attempt *attempt
	name    cache.ObjectName
	fence   *election.Fence
}

func (a *attempt) AdditionalLease(name cache.ObjectName) builtin.AdditionalLease {
	return additionalLease{attempt: a, name: name, fence: a.newFence()}
}

// additionalGrant allows the component's user to hold an additional Lease.
func additionalGrant(own rbac.Grant, lease cache.ObjectName) rbac.Grant {
	return rbac.Grant{Name: own.Name + "." + lease.Name, User: own.User, Lease: lease}
}

func (l additionalLease) ClientConfig() *rest.Config {
	return l.attempt.behind(l.attempt.fence, l.fence)
}

func (l additionalLease) Hold(ctx context.Context, work func(context.Context) error) error {
	defer l.attempt.hold(ctx, additionalGrant(l.attempt.grant, l.name), 0)()
	settings := l.attempt.lease
	settings.ResourceNamespace, settings.ResourceName = l.name.Parts()
	return l.attempt.elect(ctx, settings, l.fence, electionLogger{klog.FromContext(ctx).WithValues("lease", l.name.String())}, work)
}

// electionLogger observes an additional Lease. It only logs, because a component's state
// depends on its own Lease alone.
type electionLogger struct{ log klog.Logger }

func (e electionLogger) Unreachable(err error)      { e.log.Error(err, "Cannot reach an additional Lease") }
func (e electionLogger) Won(holder string)          { e.log.Info("Took an additional Lease", "holder", holder) }
func (electionLogger) Standby(string)               {}
func (electionLogger) Renewed(time.Duration, error) {}
func (electionLogger) Released()                    {}
