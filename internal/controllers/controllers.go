// Package controllers is the components that run kube-controller-manager's
// controllers: the main one, and one for each group.
//
// It assembles them from upstream's exported parts instead of calling app.Run,
// which drops the transport that carries the fence and does not notice a
// controller that stops.
package controllers

import (
	"context"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/nodecerts"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the main component's name.
const Name = "controllers"

// Options configure the controllers, those in groups included.
type Options struct {
	// PKI holds the cluster's keys. It is empty in a process that has none, where
	// the signing controllers run only if Args name their keys.
	PKI pki.Store
	// ScratchDir is where it may create files.
	ScratchDir string
	// TopLevel are the settings for all components, from which each of these
	// works out the others' Leases.
	TopLevel config.Args
	// Settings are the flags that master's own settings imply.
	Settings config.Args
	// Args are the user's flags.
	Args   config.Args
	Groups []Group
}

// New returns the main component.
func New(o Options) component.Component {
	return component.Component{Name: Name, User: user.KubeControllerManager, Rules: nodecerts.Rules(), Configure: func() (component.Plan, error) {
		l, err := o.layOut()
		if err != nil {
			return component.Plan{}, err
		}
		settings := l.flags
		for _, group := range o.Groups {
			settings = append(settings, config.Arg{Name: "group", Value: l.groups[group.Name].String(), Origin: group.Origin})
		}
		return o.plan(l, settings, func(ctx context.Context, attempt *locked.Attempt, m manager) error {
			return attempt.Lead(ctx, leader{l, attempt, m}.work)
		}), nil
	}}
}

// NewGroup returns the component of one of o's groups.
func NewGroup(o Options, group Group) component.Component {
	return component.Component{Name: group.Name, User: user.KubeControllerManager, Rules: nodecerts.Rules(), Configure: func() (component.Plan, error) {
		l, err := o.layOut()
		if err != nil {
			return component.Plan{}, err
		}
		f := follower{main: l.main, own: l.groups[group.Name], disabledInStock: group.DisabledInStock}
		return o.plan(l, append(group.flags(l.flags), f.describe(group.Origin)...), f.run), nil
	}}
}

func (o Options) plan(l *layout, settings config.Args, run func(context.Context, *locked.Attempt, manager) error) component.Plan {
	return component.Plan{
		Settings: settings,
		Files:    flags.Files(o.Args),
		Verify: func(ctx context.Context) error {
			cfg, err := complete(ctx, l.options)
			if err == nil {
				cfg.EventBroadcaster.Shutdown()
			}
			return err
		},
		Run: func(ctx context.Context, attempt component.Attempt) error {
			cfg, err := complete(ctx, l.options)
			if err != nil {
				return err
			}
			defer cfg.EventBroadcaster.Shutdown()
			return run(ctx, attempt.(*locked.Attempt), manager{cfg})
		},
	}
}
