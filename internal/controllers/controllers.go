// Package controllers is the component that runs kube-controller-manager's
// controllers.
//
// It assembles them from upstream's exported parts instead of calling app.Run,
// which drops the transport that carries the fence and does not notice a
// controller that stops.
package controllers

import (
	"context"
	"errors"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	appconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "controllers"

// Options configure the controllers.
type Options struct {
	// PKI holds the cluster's keys. It is empty in a process that has none, where
	// the signing controllers run only if Args name their keys.
	PKI pki.Store
	// ScratchDir is where it may create files.
	ScratchDir string
	// Settings are the flags that master's own settings imply.
	Settings config.Args
	// Args are the user's flags.
	Args config.Args
}

// New returns the component.
func New(o Options) component.Component {
	return component.Component{Name: Name, User: user.KubeControllerManager, Configure: o.configure}
}

func (o Options) configure() (component.Plan, error) {
	settings := o.flags()
	opts, err := parse(settings)
	if err = errors.Join(err, flags.CheckFiles(o.Args)); err != nil {
		return component.Plan{}, err
	}
	return component.Plan{
		Settings: settings,
		Files:    flags.Files(o.Args),
		Verify: func(ctx context.Context) error {
			cfg, err := complete(ctx, opts)
			if err == nil {
				cfg.EventBroadcaster.Shutdown()
			}
			return err
		},
		Run: func(ctx context.Context, attempt component.Attempt) error {
			cfg, err := complete(ctx, opts)
			if err != nil {
				return err
			}
			defer cfg.EventBroadcaster.Shutdown()
			clients, err := newClients(attempt.ClientConfig(), cfg.ComponentConfig.KubeCloudShared.UseServiceAccountCredentials)
			if err != nil {
				return err
			}
			return attempt.Lead(ctx, manager{cfg, clients}.work)
		},
	}, nil
}

func parse(settings config.Args) (*options.KubeControllerManagerOptions, error) {
	var opts *options.KubeControllerManagerOptions
	err := flags.Serially(func() (err error) {
		if opts, err = options.NewKubeControllerManagerOptions(); err != nil {
			return err
		}
		sections := opts.Flags(app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
		if err := errors.Join(
			flags.RefuseServing(sections, settings),
			flags.RefuseLogging(sections, settings),
			flags.Refuse(settings.Only("enable-leader-migration", "leader-migration-config"), "master does not migrate controllers between Leases"),
			flags.Set(flags.Join(sections), settings.Without(locked.FlagNames()...)),
		); err != nil {
			return err
		}
		opts.SecureServing.BindPort = 0
		// Upstream insists on building a client. It is never used.
		opts.Master = "https://unused.invalid"
		return opts.Validate(app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
	})
	return opts, err
}

func complete(ctx context.Context, opts *options.KubeControllerManagerOptions) (*appconfig.CompletedConfig, error) {
	var completed *appconfig.CompletedConfig
	err := flags.Serially(func() error {
		cfg, err := opts.Config(ctx, app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
		if err == nil {
			completed = cfg.Complete()
		}
		return err
	})
	return completed, err
}
