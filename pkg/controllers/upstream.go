package controllers

import (
	"context"
	"errors"

	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	appconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/internal/upstream/globals"
	"github.com/master/master/pkg/config"
)

// parse returns upstream's options. The flag --controllers may name any of the known controllers.
func parse(settings config.Args, known []string) (*options.KubeControllerManagerOptions, error) {
	var opts *options.KubeControllerManagerOptions
	err := flags.Serially(func() (err error) {
		if opts, err = options.NewKubeControllerManagerOptions(); err != nil {
			return err
		}
		sections := opts.Flags(known, app.ControllersDisabledByDefault(), app.ControllerAliases())
		set, own := flags.Join(sections), settings.Without(clientconfig.FlagNames()...)
		if err := errors.Join(
			flags.RefuseServing(sections, settings),
			flags.RefuseLogging(sections, settings),
			globals.Refuse(settings),
			flags.Set(set, own),
			limits.Check(set, own),
		); err != nil {
			return err
		}
		opts.SecureServing.BindPort = 0
		// Upstream always builds a client, so it needs a server address. That client is never used.
		opts.Master = "https://unused.invalid"
		return flags.BlameMentioned(own, opts.Validate(known, app.ControllersDisabledByDefault(), app.ControllerAliases()))
	})
	return opts, err
}

// complete returns the configuration of one attempt, once it is known to suit the chosen controllers.
func complete(ctx context.Context, l *layout, known, chosen []string) (*appconfig.Config, error) {
	// The layout has read the migration file. Upstream would read it again, inside Serially.
	l.options.Generic.LeaderMigration.Enabled, l.options.Generic.LeaderMigration.ControllerMigrationConfig = false, ""
	var cfg *appconfig.Config
	err := flags.Serially(func() (err error) {
		cfg, err = l.options.Config(ctx, known, app.ControllersDisabledByDefault(), app.ControllerAliases())
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := load(&cfg.ComponentConfig, chosen, l.flags); err != nil {
		cfg.EventBroadcaster.Shutdown()
		return nil, err
	}
	return cfg, nil
}
