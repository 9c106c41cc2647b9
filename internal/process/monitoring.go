package process

import (
	"cmp"
	"context"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/controllers"
	"github.com/master/master/internal/etcd"
	"github.com/master/master/internal/events"
	"github.com/master/master/internal/metrics"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/plane"
	"github.com/master/master/internal/scheduler"
	"github.com/master/master/internal/status"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/component"
)

// monitoring is the process's account of itself: its log lines, Events, metrics and status port.
type monitoring struct {
	narrator *narrator
	events   *events.Reporter
	leases   *metrics.Leases
	metrics  *metrics.Metrics
}

// prepareMonitoring runs before the supervisor exists.
func (p *process) prepareMonitoring() {
	m := &p.monitoring
	m.narrator, m.events, m.leases = newNarrator(p.log), events.NewReporter(), &metrics.Leases{Components: p.monitored}
	resolved := p.plane.Load()
	collectors := []prometheus.Collector{m.leases, metrics.Certificates(resolved.PKI())}
	if resolved.Runs(etcd.Name) {
		interval := func() time.Duration { return p.plane.Load().Config.Snapshots.Interval }
		collectors = append(collectors, metrics.Snapshots{Last: p.lastSnapshot, Interval: interval})
	}
	m.metrics = metrics.New(p.monitored, collectors...)
	p.runtime.OnFenced, p.runtime.OnRenewal = m.metrics.NoteFenced, m.metrics.NoteRenewal
}

func (p *process) monitored() []metrics.Component {
	var components []metrics.Component
	parts := p.plane.Load().Parts
	for _, status := range p.statuses() {
		locked := slices.ContainsFunc(parts, func(part plane.Part) bool { return part.Name == status.Name && part.Locked != nil })
		components = append(components, metrics.Component{Status: status, Locked: locked})
	}
	return components
}

// observe receives the supervisor's events, and must not block.
func (p *process) observe(event supervisor.Event) {
	p.monitoring.narrator.observe(event)
	p.monitoring.metrics.Observe(event)
	p.monitoring.events.Observe(event)
}

// monitor runs until the components have stopped.
func (p *process) monitor(ctx context.Context, claimed *claims) error {
	server, settings := p.statusServer(claimed), p.plane.Load().Config.Status
	tasks := []func(context.Context) error{
		func(ctx context.Context) error { return server.Serve(ctx, claimed.status) },
		stockPort{p, server, scheduler.Name, "status.schedulerPort", settings.SchedulerPort}.keep,
		stockPort{p, server, controllers.Name, "status.controllersPort", settings.ControllersPort}.keep,
	}
	if claimed.cluster != nil {
		client, err := kubernetes.NewForConfig(claimed.cluster)
		if err != nil {
			return err
		}
		tasks = append(tasks,
			func(ctx context.Context) error { return p.monitoring.leases.Follow(ctx, client.CoordinationV1()) },
			func(ctx context.Context) error { return p.monitoring.events.Run(ctx, client.CoreV1(), p.log) })
	}
	return component.Parallel(ctx, tasks...)
}

func (p *process) statusServer(claimed *claims) *status.Server {
	resolved := p.plane.Load()
	settings := resolved.Config.Status
	server := &status.Server{
		Certificates: status.Certificates{
			CertFile: string(settings.CertFile), KeyFile: string(settings.KeyFile),
			IssuedFile: resolved.StatusCertFile(), IssuedName: plane.StatusName,
		},
		ClientCAFile: string(settings.ClientCAFile), Cluster: claimed.cluster,
		Statuses: p.statuses, Metrics: p.monitoring.metrics, Profiling: settings.Profiling,
	}
	if resolved.RunsAPIServer() {
		server.ClientCAFile = cmp.Or(server.ClientCAFile, resolved.PKI().CACert(pki.ClientCA))
	}
	return server
}

// statusAddress is where others reach the status port. It is not the cluster's
// endpoint, which may stand for several masters.
func (p *process) statusAddress() string {
	resolved := p.plane.Load()
	host := resolved.Local
	if net.ParseIP(resolved.Config.BindAddress).IsUnspecified() {
		host = resolved.Advertised
	}
	return net.JoinHostPort(host.String(), strconv.Itoa(resolved.Config.StatusPort))
}
