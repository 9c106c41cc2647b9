package controllers

import (
	"context"
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	genericapp "k8s.io/controller-manager/app"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"
	appconfig "k8s.io/kubernetes/cmd/kube-controller-manager/app/config"
	"k8s.io/kubernetes/cmd/kube-controller-manager/app/options"

	"github.com/master/master/internal/locked"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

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

func complete(ctx context.Context, opts *options.KubeControllerManagerOptions) (*appconfig.Config, error) {
	var cfg *appconfig.Config
	err := flags.Serially(func() (err error) {
		cfg, err = opts.Config(ctx, app.KnownControllers(), app.ControllersDisabledByDefault(), app.ControllerAliases())
		return err
	})
	return cfg, err
}

// canonical returns the controller that a name or an alias stands for.
func canonical(name string) (controller string, known bool) {
	if controller, known = app.ControllerAliases()[name]; known {
		return controller, true
	}
	return name, slices.Contains(app.KnownControllers(), name)
}

// enabledBy lists the controllers that a value of --controllers turns on.
func enabledBy(flag []string) sets.Set[string] {
	choices := make([]string, len(flag))
	for i, choice := range flag {
		name, off := strings.CutPrefix(choice, "-")
		if choices[i], _ = canonical(name); off {
			choices[i] = "-" + choices[i]
		}
	}
	enabled, offByDefault := sets.New[string](), sets.NewString(app.ControllersDisabledByDefault()...)
	for _, name := range app.KnownControllers() {
		if genericapp.IsControllerEnabled(name, offByDefault, choices) {
			enabled.Insert(name)
		}
	}
	return enabled
}
