// Package process is the life of one master process. It claims the data directory and
// the ports, hands the components to the supervisor, serves the operator, reloads on
// request, and stops in order. Subpackages implement the individual steps.
package process

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/transport"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/election"
	"github.com/master/master/internal/files/descriptors"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/internal/kube/noproxy"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/migration/split"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/control"
	"github.com/master/master/internal/process/idle"
	"github.com/master/master/internal/process/maintenance"
	"github.com/master/master/internal/process/monitor"
	"github.com/master/master/internal/process/reload"
	"github.com/master/master/internal/process/sdnotify"
	"github.com/master/master/internal/process/secureport"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/readiness"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/telemetry/problems"
	"github.com/master/master/internal/upstream/etcdclient"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// clientCertificateReload is how often client-go looks for a renewed certificate.
// The API server checks expiry on every request, so client-go's own five minutes
// would lock out the holder of a short-lived certificate.
const clientCertificateReload = 2 * time.Second

// Options describe a process. Package start explains them.
type Options struct {
	Dir        datadir.Dir
	Config     func() (*config.Config, error)
	Extensions wiring.Extensions
	Reload     <-chan os.Signal
	Log        io.Writer
	OnReady    func()
	// OwnsStreams is set if Log is standard error, and the process may replace os.Stdout and os.Stderr.
	OwnsStreams bool
	// OnClaim, if set, is called once the process has its data directory.
	OnClaim func(*slog.Logger)
}

func (o Options) resolve() (*wiring.Spec, error) {
	cfg, err := o.Config()
	if err != nil {
		return nil, err
	}
	return wiring.Resolve(cfg, o.Dir, o.Extensions)
}

type process struct {
	*state.State
	options  Options
	log      *logging.Log
	notifier sdnotify.Notifier
	claim    *claim.Claim
	port     *secureport.Port
	tuner    *idle.Tuner
	rivals   *election.Rivals

	maintenance *maintenance.Maintenance
	monitor     *monitor.Monitor
	readiness   *readiness.Tracker
	reloader    *reload.Reloader
	splitter    *split.Splitter
}

// Run runs a process until ctx ends.
func Run(ctx context.Context, options Options) error {
	notifier := sdnotify.TakeNotifier()
	port := secureport.Take(notifier)
	defer port.Release()
	wanted, err := options.resolve()
	if err != nil {
		return wiring.Invalid(err)
	}
	spec, err := wanted.WhereEtcdIs()
	if err != nil {
		return wiring.Invalid(err)
	}
	log := logging.NewBuffered(options.Log, spec.Config.Logging)
	defer log.Flush()
	if options.OwnsStreams {
		restore, err := log.BufferStandardStreams()
		if err != nil {
			return err
		}
		defer restore()
	}
	defer noproxy.Exempt(spec.Destinations())()
	if err := takeOverUpstream(spec, log); err != nil {
		return err
	}

	p := &process{State: &state.State{Log: log.Logger(), Problems: problems.NewList(log.Logger())}, options: options, log: log, notifier: notifier, port: port}
	p.SetSpec(spec)
	port.OthersConfigured = func() bool { return p.Spec().HasOtherAPIServers() }
	p.maintenance = maintenance.New(p.State)
	p.claim, err = claim.Take(ctx, claim.Options{Spec: spec, Log: p.Log, SecurePort: port, TakeSnapshot: p.maintenance.Snapshots.Take})
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil // the process was told to stop during a join or a snapshot
	} else if err != nil {
		return err
	}
	defer p.claim.Release()
	defer log.KeepRecent(spec.Dir.RecentLog(), options.OwnsStreams)()
	if options.OnClaim != nil {
		options.OnClaim(p.Log)
	}

	p.SetCluster(p.claim.Cluster)
	p.Egress, p.tuner = egress.NewRoute(), idle.NewTuner()
	p.rivals = election.NewRivals(p.isOnlyAPIServer)
	etcdclient.ShareConnections(func() bool { return p.Spec().RunsEtcd() && etcd.AllowsManyStreams(p.Spec().Config.Etcd) })
	if p.Cluster != nil {
		p.Cluster.Wrap(p.rivals.MarkOwn)
	}
	p.monitor = monitor.New(p.State, p.maintenance.Snapshots, log)
	p.Supervisor = supervisor.New(ctx, supervisor.Policy(spec.Config.Supervisor), p.monitor.Observe)
	p.readiness = p.newTracker()
	p.splitter = &split.Splitter{Spec: p.Spec, Admin: p.Cluster, Members: p.maintenance.Members, SyncGateway: p.maintenance.SyncGateway}
	p.reloader = reload.New(p.State, reload.Options{
		Host: p.newHost(log), Resolve: options.resolve, Members: p.maintenance.Members, AtStart: spec != wanted,
		OnReload: func(err error) {
			p.monitor.Metrics.NoteReload(err)
			log.Reconfigure(p.Spec().Config.Logging.Verbosity)
			_ = p.maintenance.SyncGateway(ctx) // the status shows a failure
		},
	})
	return p.serve(ctx)
}

// RefuseCallers closes the port that the previous process left open, for a start that
// fails before Run.
func RefuseCallers() { secureport.Take(sdnotify.TakeNotifier()).Refuse() }

// takeOverUpstream sets upstream's process-wide state, such as loggers and feature gates.
func takeOverUpstream(spec *wiring.Spec, log *logging.Log) error {
	if err := log.Capture(); err != nil {
		return err
	}
	exits.Install()
	exits.OnLatePanic(func(component string, fault *exits.Fault) {
		log.Logger().Error("Panicked while stopping", logging.ComponentKey, component, "err", fault.Error(), logging.StackKey, fault.Stack)
	})
	if err := spec.ApplyGlobals(); err != nil {
		return wiring.Invalid(err)
	}
	etcdclient.SetLogger(log.Zap())
	transport.CertCallbackRefreshDuration = clientCertificateReload
	return nil
}

func (p *process) newHost(log *logging.Log) components.Host {
	host := components.Host{
		Process: p.claim.Process, OnFenced: p.monitor.Metrics.NoteFenced, OnRenewal: p.monitor.Metrics.NoteRenewal,
		EtcdLog: log.Zap(), OnStorage: func(err error) { p.Problems.Report("storage", err) }, Join: p.maintenance.Members,
		Grants: rbac.NewRegistry(p.Problems.Report), OnProblem: p.Problems.Report,
		RescueData: p.maintenance.TakeRescueSnapshot, EssentialLeaders: p.monitor.EssentialLeaders, Egress: p.Egress, SecurePort: p.port,
		Rivals: p.rivals, IsOnlyAPIServer: p.isOnlyAPIServer, OnWork: p.tuner.NoteWork, Callers: &p.Callers,
	}
	if p.Spec().HasKeys() {
		host.Admin = p.Cluster
	}
	return host
}

func (p *process) isOnlyAPIServer() bool { return p.Spec().IsOnlyAPIServer() }

func (p *process) newTracker() *readiness.Tracker {
	tracker := &readiness.Tracker{
		Cluster: p.Cluster, Log: p.Log, Problems: p.Problems, Statuses: p.Statuses, AllSplit: p.AllSplit,
		Leaders:  func() []leaders.Leader { return p.monitor.Leaders.Leaders(p.Statuses(), time.Now()) },
		Settings: func() config.Readiness { return p.Spec().Config.Readiness },
		Addons:   func() addons.Options { return wiring.AddonsOptions(p.Spec()) },
	}
	if p.Spec().OwnsEtcd() {
		tracker.TakeSnapshot = p.maintenance.TakeFirstReadySnapshot
	}
	return tracker
}

// serve keeps the operator's servers up until the components have stopped, so
// that a shutdown can be watched.
func (p *process) serve(ctx context.Context) error {
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	return component.Parallel(serving, p.tuner.Run,
		func(serving context.Context) error { return control.Serve(serving, p.claim.Control, p.routes()) },
		func(serving context.Context) error { return p.monitor.Run(serving, p.claim.Status) },
		func(serving context.Context) error {
			descriptors.Watch(serving, func(err error) { p.Problems.Report("file descriptors", err) })
			return nil
		},
		func(serving context.Context) error {
			p.notifier.FeedWatchdog(serving, func() { p.Statuses() })
			return nil
		},
		func(serving context.Context) error {
			defer stopServing()
			running, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(serving, stop)()
			return p.supervise(running)
		})
}

// supervise runs the components, and the work beside them, until ctx ends.
func (p *process) supervise(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil // the process was told to stop before anything began
	}
	if err := p.reloader.Start(); err != nil {
		return err
	}
	return component.Parallel(ctx, p.announce, p.stopAtEnd, p.maintenance.Run, p.readiness.Run, p.updateUnits, p.holdPort,
		func(ctx context.Context) error { return p.reloader.Run(ctx, p.options.Reload) })
}

// holdPort keeps the API server's port open for as long as the server is expected back.
func (p *process) holdPort(ctx context.Context) error {
	p.port.Follow(ctx, p.Supervisor, apiserver.Name, etcd.Name)
	return nil
}

// updateUnits updates the split units' rights, once for each start.
func (p *process) updateUnits(ctx context.Context) error {
	const retry = 5 * time.Second
	if !p.Spec().HasKeys() || !p.Supervisor.Await(ctx, state.APIServes) {
		return nil
	}
	_ = wait.PollUntilContextCancel(ctx, retry, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
		err := p.splitter.UpdateRights(ctx)
		if ctx.Err() == nil {
			p.Problems.Report("the rights of split units", err)
		}
		return err == nil, nil
	})
	return nil
}

func (p *process) stopAtEnd(ctx context.Context) error {
	<-ctx.Done()
	p.notifier.Stopping()
	p.Log.Info("Stopping")
	p.Supervisor.Stop()
	p.Log.Info("Stopped")
	return nil
}
