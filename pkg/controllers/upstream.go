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
		if err := errors.Join(
			flags.RefuseServing(sections, settings),
			flags.RefuseLogging(sections, settings),
			globals.Refuse(settings),
			flags.Set(flags.Join(sections), settings.Without(clientconfig.FlagNames()...)),
		); err != nil {
			return err
		}
		opts.SecureServing.BindPort = 0
		// Upstream always builds a client, so it needs a server address. That client is never used.
		opts.Master = "https://unused.invalid"
		return opts.Validate(known, app.ControllersDisabledByDefault(), app.ControllerAliases())
	})
	return opts, err
}

func complete(ctx context.Context, opts *options.KubeControllerManagerOptions, known []string) (*appconfig.Config, error) {
	var cfg *appconfig.Config
	err := flags.Serially(func() (err error) {
		cfg, err = opts.Config(ctx, known, app.ControllersDisabledByDefault(), app.ControllerAliases())
		return err
	})
	return cfg, err
}
