// Package locked runs a component under its Lease. It joins the public contract
// of package component to the supervisor and the election: for each attempt it
// resolves the settings, grants the rights and builds the one fenced client
// configuration.
package locked

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"k8s.io/client-go/rest"

	"github.com/master/master/internal/access"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Component is a component together with its surroundings.
type Component struct {
	component.Component
	// TopLevel are the settings for all components.
	TopLevel config.Args
	// Kubeconfig holds its credentials, unless its settings name others. Empty
	// means the pod's own.
	Kubeconfig string
}

// Host is what a process shares among its locked components.
type Host struct {
	Process *election.Process
	// Admin grants components their rights. It is nil when the API server is
	// another's, whose administrator does that.
	Admin *rest.Config
	// OnFenced and OnRenewal, if set, report refused writes and tries at a renewal.
	OnFenced  func(component string)
	OnRenewal func(component string, took time.Duration, err error)
}

// UserName is who the component is to the API server.
func (c Component) UserName() string { return cmp.Or(c.User, "system:master:"+c.Name) }

// Plan configures the component afresh.
func (c Component) Plan() (component.Plan, Settings, error) {
	plan, err := c.Configure()
	if err != nil {
		return plan, Settings{}, err
	}
	settings, err := Resolve(c.Name, c.TopLevel, plan.Settings)
	if err == nil && settings.Connection.Kubeconfig != "" {
		if _, err = LoadKubeconfig(settings.Connection.Kubeconfig); err != nil {
			arg, _ := settings.Args.Last("kubeconfig")
			err = fmt.Errorf("%s: %w; remove the setting to use master's own credentials", arg.Origin, err)
		}
	}
	return plan, settings, err
}

// Grant is the rights that the component needs with these settings.
func (c Component) Grant(settings Settings) access.Grant {
	grant := access.Grant{Name: c.Name, User: c.UserName(), Rules: c.Rules, NamespaceRules: c.NamespaceRules}
	if lease := settings.Election; lease.LeaderElect {
		grant.LeaseNamespace, grant.LeaseName = lease.ResourceNamespace, lease.ResourceName
	}
	return grant
}

// SecondGrant lets the component hold a further Lease.
func (c Component) SecondGrant(namespace, name string) access.Grant {
	return access.Grant{Name: c.Name + "." + name, User: c.UserName(), LeaseNamespace: namespace, LeaseName: name}
}

// Run is one attempt of the component.
func (c Component) Run(ctx context.Context, progress *supervisor.Attempt, host Host) error {
	plan, settings, err := c.Plan()
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	client, err := c.clientConfig(settings)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	a := newAttempt(c, host, progress, client, settings.Election)
	reporter{a}.reportHolder("")

	api, err := apiReady(client)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	if err := progress.Await(ctx, api); err != nil {
		return err
	}
	if host.Admin != nil {
		if err := c.Grant(settings).Apply(ctx, host.Admin); err != nil {
			return err
		}
	}
	return plan.Run(ctx, a)
}

func (c Component) clientConfig(settings Settings) (*rest.Config, error) {
	connection := settings.Connection
	client, err := LoadKubeconfig(cmp.Or(connection.Kubeconfig, c.Kubeconfig))
	if err != nil {
		return nil, err
	}
	client.QPS, client.Burst = connection.QPS, int(connection.Burst)
	client.ContentType, client.AcceptContentTypes = connection.ContentType, connection.AcceptContentTypes
	client.DisableCompression = true
	// The API server names a field manager after this.
	client.UserAgent = "master-" + c.Name
	return client, nil
}
