// Package start is the entry point of a program that embeds master, with
// components, scheduler plugins or controllers of its own.
//
// [Main] gives the program master's whole command line. [Run] runs just the
// control plane, for a program that has a command line of its own.
package start

import (
	"cmp"
	"context"
	"io"
	"os"

	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"

	"github.com/master/master/internal/process"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
	"github.com/master/master/pkg/controllers"
)

// ErrInvalidConfig matches, with errors.Is, an error from Run that is due to
// the configuration.
var ErrInvalidConfig = wiring.ErrInvalidConfig

// Options describe a process. The zero value runs a default single master.
type Options struct {
	// DataDir is the directory that the process owns. Empty means MASTER_DATA_DIR,
	// or else the user's default.
	DataDir string
	// Config is called at the start and on each reload. Nil means config.Default.
	Config func() (*config.Config, error)
	// Reload makes the process call Config again for each value received.
	Reload <-chan os.Signal
	// Components, SchedulerPlugins and Controllers are explained in [Extensions].
	Components       []component.Component
	SchedulerPlugins frameworkruntime.Registry
	Controllers      []controllers.Controller
	// Log receives the log, one call at a time, from a goroutine of its own. Lines are
	// dropped while it is 8 MiB behind, and Run waits up to a second for the last
	// ones. Nil means standard error.
	Log io.Writer
	// OnReady, if set, is called once, when every component has become ready.
	OnReady func()
}

// Run runs the process until ctx ends, and then stops it within ten seconds. It
// returns an error only if it cannot start, or has been removed from a cluster
// of masters: a component that fails is retried.
//
// Run takes over klog, package log, the garbage collector's settings and
// Kubernetes' feature gates. So calls must not overlap, and every call in a
// program must use the same feature gates. If a proxy is set, Run also adds to
// NO_PROXY, so call it before the program's first HTTP request.
func Run(ctx context.Context, options Options) error {
	dir, err := datadir.Find(options.DataDir)
	if err != nil {
		return err
	}
	if options.Config == nil {
		options.Config = func() (*config.Config, error) { return config.Default(), nil }
	}
	return process.Run(ctx, process.Options{
		Dir: dir, Config: options.Config, Reload: options.Reload, OnReady: options.OnReady,
		Extensions: wiring.Extensions{Components: options.Components, SchedulerPlugins: options.SchedulerPlugins, Controllers: options.Controllers},
		Log:        cmp.Or[io.Writer](options.Log, os.Stderr),
	})
}
