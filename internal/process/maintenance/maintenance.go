// Package maintenance runs a process's background work: certificate renewal, snapshots,
// etcd membership and the settings for joining nodes. It connects the packages that do that work to the process.
package maintenance

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/storage/snapshot"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

const (
	etcdRestartTimeout = 5 * time.Minute
	learnerTimeout     = time.Minute
)

// Maintenance is the background work of one process.
type Maintenance struct {
	Snapshots *snapshot.Scheduler
	Members   *membership.Manager

	state           *state.State
	gatewayRequests chan chan error
	// rotator is made on first use, because it needs the cluster's credentials.
	rotator func() (*rotation.Rotator, error)
}

// New returns the background work of a process. Run starts it.
func New(s *state.State) *Maintenance {
	m := &Maintenance{state: s, gatewayRequests: make(chan chan error)}
	m.rotator = sync.OnceValues(m.newRotator)
	m.Snapshots = &snapshot.Scheduler{
		Dir: s.Spec().Dir, Log: s.Log, Problems: s.Problems,
		EtcdRunning: func() bool { return m.etcdRunning() || s.Spec().UsesEtcdUnit() },
		Config:      func() *config.Config { return s.Spec().Config },
	}
	m.Members = &membership.Manager{
		Dir: s.Spec().Dir, Log: s.Log, LearnerTimeout: learnerTimeout,
		Local: func() membership.Local {
			spec := s.Spec()
			local := membership.Local{ServerURL: spec.AdvertisedURL, PeerURL: spec.Peer.URL(), Settings: spec.SharedSettings, UsesUnit: spec.UsesEtcdUnit()}
			recorded, _ := spec.Units().List() // the status reports a damaged record
			for _, unit := range recorded.Of(etcd.Name) {
				local.UnitPeerURL = unit.PeerURL
			}
			return local
		},
		BeforeOpeningPeerPort: func(ctx context.Context) error {
			if err := claim.CheckPeerPort(ctx, s.Spec()); err != nil {
				return err
			}
			return m.Snapshots.Take(ctx, snapshot.BeforeJoin)
		},
		RestartEtcd: func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, etcdRestartTimeout)
			defer cancel()
			return s.Supervisor.RestartAndWait(ctx, etcd.Name)
		},
	}
	return m
}

func (m *Maintenance) etcdRunning() bool { return m.state.Supervisor.IsRunning(etcd.Name) }

// Run works beside the components until ctx ends. An error stops the process.
func (m *Maintenance) Run(ctx context.Context) error {
	var tasks []func(context.Context) error
	spec := m.state.Spec()
	if spec.HasKeys() {
		tasks = append(tasks, m.renewCertificates, m.followRotations, m.signForUnits, m.recordIdentity, m.publishForNodes)
	}
	if m.checkHoldsKeys() == nil {
		tasks = append(tasks, m.announceKeyHolder)
	}
	if spec.UsesOtherAPIServer() {
		tasks = append(tasks, m.renewUnitCertificate)
	}
	if spec.OwnsEtcd() {
		tasks = append(tasks, m.Snapshots.Run)
	}
	if spec.OwnsEtcd() && spec.HasKeys() {
		tasks = append(tasks, m.runGateway)
	}
	// A split etcd unit's members are managed by its master.
	if metadata, _ := spec.Dir.ReadMetadata(); spec.OwnsEtcd() && !metadata.Membership.Unit {
		tasks = append(tasks, func(ctx context.Context) error {
			return m.Members.Run(ctx, m.etcdRunning, func(err error) { m.state.Problems.Report("members", err) })
		})
	}
	return component.Parallel(ctx, tasks...)
}

// Invite answers `master member invite`.
func (m *Maintenance) Invite(call *http.Request) (membership.Invitation, error) {
	validity, err := time.ParseDuration(call.FormValue("validFor"))
	if err != nil {
		return membership.Invitation{}, err
	}
	if !m.state.Spec().CanCluster() {
		return membership.Invitation{}, membership.ErrCannotCluster
	}
	return m.Members.Invite(validity)
}

// TakeFirstReadySnapshot saves the snapshot that readiness.snapshot asks for, unless the cluster has it.
func (m *Maintenance) TakeFirstReadySnapshot(ctx context.Context) error {
	return m.Snapshots.Take(ctx, snapshot.FirstReady)
}

// TakeRescueSnapshot saves the data of a running etcd whose files are lost.
func (m *Maintenance) TakeRescueSnapshot(ctx context.Context) error {
	return m.Snapshots.Take(ctx, snapshot.Rescue)
}
