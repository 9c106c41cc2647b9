// Package process is the life of one master process: it claims the data
// directory and the ports, hands the components to the supervisor, serves the
// operator, reloads on request, and stops in order.
package process

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/client-go/transport"

	"github.com/master/master/internal/control"
	"github.com/master/master/internal/logging"
	"github.com/master/master/internal/memory"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/systemd"
	"github.com/master/master/internal/upstream/etcdclient"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/upstream/version"
	"github.com/master/master/pkg/component"
)

// ErrInvalidConfig marks an error that is due to the configuration.
var ErrInvalidConfig = errors.New("invalid configuration")

type configError struct{ error }

func (e configError) Unwrap() []error { return []error{e.error, ErrInvalidConfig} }

// Options are explained in package start.
type Options struct {
	Resolve func() (*plane.Plane, error)
	Reload  <-chan os.Signal
	Log     io.Writer
	OnReady func()
}

type process struct {
	Options
	log        *slog.Logger
	notifier   systemd.Notifier
	runtime    plane.Runtime
	supervisor *supervisor.Supervisor
	// plane is replaced by a reload.
	plane atomic.Pointer[plane.Plane]

	monitoring monitoring
	upkeep     upkeep
	readiness  readiness

	mu       sync.Mutex
	problems map[string]string
}

// Run runs a process until ctx ends.
func Run(ctx context.Context, options Options) error {
	resolved, err := options.Resolve()
	if err != nil {
		return configError{err}
	}
	log := logging.New(options.Log, resolved.Config.Logging)
	if err := log.Capture(); err != nil {
		return err
	}
	if err := resolved.Adopt(); err != nil {
		return configError{err}
	}
	exits.Install()

	p := &process{Options: options, log: log.Logger(), notifier: systemd.TakeNotifier(), problems: map[string]string{}}
	p.plane.Store(resolved)
	p.runtime.EtcdLog = log.Zap()
	etcdclient.SetLogger(p.runtime.EtcdLog)
	transport.CertCallbackRefreshDuration = clientCertificateReload
	claimed, err := p.claim(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil // told to stop during a join or a snapshot
	} else if err != nil {
		return err
	}
	defer claimed.release()
	p.prepareMonitoring()
	p.supervisor = supervisor.New(ctx, supervisor.Policy(resolved.Config.Supervisor), p.observe)
	return p.serve(ctx, claimed)
}

// serve keeps the operator's servers up until the components have stopped, so
// that a shutdown can be watched.
func (p *process) serve(ctx context.Context, claimed *claims) error {
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	routes := http.NewServeMux()
	p.prepareUpkeep(routes)
	p.prepareReadiness(routes)
	p.prepareSplit(routes)
	return component.Parallel(serving, memory.Follow,
		func(serving context.Context) error { return control.Serve(serving, claimed.control, p, routes) },
		func(serving context.Context) error { return p.monitor(serving, claimed) },
		func(serving context.Context) error {
			p.notifier.FeedWatchdog(serving, func() { p.statuses() })
			return nil
		},
		func(serving context.Context) error {
			defer stopServing()
			running, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(serving, stop)()
			return p.supervise(running, claimed)
		})
}

func (p *process) supervise(ctx context.Context, claimed *claims) error {
	if ctx.Err() != nil {
		return nil // told to stop before anything began
	}
	if err := p.supervisor.Apply(p.plane.Load().Units(p.runtime)); err != nil {
		return err
	}
	return component.Parallel(ctx, p.announce, p.reloadOnRequest, p.stopAtEnd, p.keepUp,
		func(ctx context.Context) error { return p.renewUnits(ctx, claimed) },
		func(ctx context.Context) error { return p.followReadiness(ctx, claimed) })
}

func (p *process) stopAtEnd(ctx context.Context) error {
	<-ctx.Done()
	p.notifier.Stopping()
	p.log.Info("Stopping")
	p.supervisor.Stop()
	p.log.Info("Stopped")
	return nil
}

func (p *process) statuses() []supervisor.Status {
	statuses, _ := p.supervisor.Statuses()
	return statuses
}

// awaitStatuses reports whether the components came to satisfy ok before ctx ended.
func (p *process) awaitStatuses(ctx context.Context, ok func([]supervisor.Status) bool) bool {
	for ctx.Err() == nil {
		statuses, changed := p.supervisor.Statuses()
		if ok(statuses) {
			return true
		}
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
	return false
}

// Report implements control.Process.
func (p *process) Report() control.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return control.Report{
		PID: os.Getpid(), Kubernetes: version.Kubernetes(), StatusAddress: p.statusAddress(),
		Components: p.statuses(), Problems: slices.Sorted(maps.Values(p.problems)),
	}
}

// Restart implements control.Process.
func (p *process) Restart(name string) (supervisor.Status, error) { return p.supervisor.Restart(name) }
