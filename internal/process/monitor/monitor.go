// Package monitor reports on a running process: in its log, as Events, as
// metrics, and on its status port.
package monitor

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/master/master/internal/pki/credentials"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/telemetry/events"
	"github.com/master/master/internal/telemetry/leaders"
	"github.com/master/master/internal/telemetry/logging"
	"github.com/master/master/internal/telemetry/metrics"
	"github.com/master/master/internal/telemetry/statusport"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/controllers"
	"github.com/master/master/pkg/scheduler"
)

// Monitor reports on one process.
type Monitor struct {
	Metrics *metrics.Metrics
	Leaders *leaders.Follower

	state  *state.State
	logger *stateLogger
	events *events.Reporter
}

// New must be called before any component starts.
func New(s *state.State, snapshots *snapshot.Scheduler, log *logging.Log) *Monitor {
	m := &Monitor{state: s, logger: newStateLogger(s.Log), events: events.NewReporter()}
	m.Leaders = leaders.NewFollower((&leaseTargets{monitor: m}).list)
	collectors := []prometheus.Collector{
		metrics.Leases{Components: m.components, Follower: m.Leaders}, metrics.Certificates(s.Spec().PKI()),
		metrics.DroppedLines(func() int { return log.Drops().Lines }),
	}
	if s.Spec().OwnsEtcd() {
		interval := func() time.Duration { return s.Spec().Config.Snapshots.Interval }
		collectors = append(collectors, metrics.Snapshots{Last: snapshots.Last, Interval: interval})
	}
	m.Metrics = metrics.New(m.components, collectors...)
	return m
}

func (m *Monitor) components() []metrics.Component {
	var all []metrics.Component
	for _, status := range m.state.Statuses() {
		c, _ := m.state.Spec().Components.Find(status.Name)
		all = append(all, metrics.Component{Status: status, HasLease: c.HasLease()})
	}
	return all
}

// Observe receives the supervisor's events, and does not block.
func (m *Monitor) Observe(event supervisor.Event) {
	m.logger.observe(event)
	m.Metrics.Observe(event)
	m.events.Observe(event)
}

// Run serves the status port on listener, and writes Events, until ctx ends.
func (m *Monitor) Run(ctx context.Context, listener net.Listener) error {
	server, settings := m.statusServer(), m.state.Spec().Config.Status
	tasks := []func(context.Context) error{
		func(ctx context.Context) error { return server.Serve(ctx, listener) },
		stockPort{m.state, server, scheduler.Name, "status.schedulerPort", settings.SchedulerPort}.run,
		stockPort{m.state, server, controllers.Name, "status.controllersPort", settings.ControllersPort}.run,
	}
	if m.state.Cluster != nil {
		client, err := kubernetes.NewForConfig(m.state.Cluster)
		if err != nil {
			return err
		}
		readLease := func(ctx context.Context, name types.NamespacedName) (*coordinationv1.Lease, error) {
			lease, err := client.CoordinationV1().Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
			if apierrors.IsForbidden(err) {
				if own := m.clientOfCandidate(ctx, name); own != nil {
					return own.Leases(name.Namespace).Get(ctx, name.Name, metav1.GetOptions{})
				}
			}
			return lease, err
		}
		tasks = append(tasks,
			func(ctx context.Context) error { return m.Leaders.Follow(ctx, readLease) },
			func(ctx context.Context) error { return m.events.Run(ctx, client.CoreV1(), m.state.Log) })
	}
	return component.Parallel(ctx, tasks...)
}

func (m *Monitor) statusServer() *statusport.Server {
	spec := m.state.Spec()
	settings := spec.Config.Status
	var issued credentials.ServerFiles
	if spec.HasKeys() {
		issued = credentials.StatusFiles(spec.Dir)
	}
	return &statusport.Server{
		Certificates: statusport.Certificates{
			CertFile: string(settings.CertFile), KeyFile: string(settings.KeyFile),
			IssuedFile: issued.CertFile, IssuedName: credentials.StatusName,
		},
		ClientCAFile: cmp.Or(string(settings.ClientCAFile), issued.ClientCAFile), Cluster: m.state.Cluster,
		Statuses: m.state.Statuses, AllSplit: m.state.AllSplit, Metrics: m.Metrics, Profiling: settings.Profiling,
	}
}

// StatusAddress is where other hosts reach the status port. It is not the
// cluster's endpoint, which may stand for several masters.
func (m *Monitor) StatusAddress() string {
	spec := m.state.Spec()
	host := spec.Local
	if net.ParseIP(spec.Config.BindAddress).IsUnspecified() {
		host = spec.Advertised
	}
	return net.JoinHostPort(host.String(), strconv.Itoa(spec.Config.StatusPort))
}
