// Package start runs a master process. It is what `master start` calls, and the
// entry point for a program that embeds master with components or scheduler
// plugins of its own.
package start

import (
	"cmp"
	"context"
	"io"
	"os"

	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/datadir"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/process"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// ErrInvalidConfig matches, with errors.Is, an error from Run that is due to
// the configuration.
var ErrInvalidConfig = process.ErrInvalidConfig

// Options describe a process. The zero value runs a default single master.
type Options struct {
	// DataDir is the directory that the process owns. Empty means MASTER_DATA_DIR,
	// or else the user's default.
	DataDir string
	// Config is called at the start and on each reload. Nil means config.Default.
	Config func() (*config.Config, error)
	// Reload makes the process call Config again for each value received.
	Reload <-chan os.Signal
	// Components run beside the built-in ones, unless the configuration leaves them out.
	Components []component.Component
	// SchedulerPlugins are registered with the scheduler. Its profiles enable them.
	SchedulerPlugins frameworkruntime.Registry
	// Log receives the log. Nil means standard error.
	Log io.Writer
	// OnReady, if set, is called once, when every component has become ready.
	OnReady func()
}

// Run runs the process until ctx ends, and then stops it within ten seconds. It
// returns an error only if it cannot start, or has been removed from a cluster
// of masters: a component that fails is retried.
//
// It takes over klog, package log, the garbage collector's settings and
// Kubernetes' feature gates, so a program can run one at a time, and every call
// must have the same gates.
func Run(ctx context.Context, options Options) error {
	dir, err := datadir.Find(options.DataDir)
	if err != nil {
		return err
	}
	extensions := plane.Extensions{Components: options.Components, SchedulerPlugins: options.SchedulerPlugins}
	return process.Run(ctx, process.Options{
		Resolve: func() (*plane.Plane, error) {
			if options.Config == nil {
				return plane.Resolve(config.Default(), dir, extensions)
			}
			cfg, err := options.Config()
			if err != nil {
				return nil, err
			}
			return plane.Resolve(cfg, dir, extensions)
		},
		Reload:  options.Reload,
		Log:     cmp.Or[io.Writer](options.Log, os.Stderr),
		OnReady: options.OnReady,
	})
}
