package maintenance

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/process/claim"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/wiring"
)

const gatewayRetry = time.Second

// SyncGateway opens or closes the port for split API servers, to fit the units' records and
// the configuration. It returns the reason if the port cannot be opened.
func (m *Maintenance) SyncGateway(ctx context.Context) error {
	if spec := m.state.Spec(); !spec.HasKeys() || !spec.OwnsEtcd() {
		return nil
	}
	answer := make(chan error, 1)
	select {
	case m.gatewayRequests <- answer:
		return <-answer
	case <-ctx.Done():
		return ctx.Err()
	}
}

// openGateway is a gateway that serves on a port.
type openGateway struct {
	port int
	// trusted is the content of the etcd CA's file, which the gateway reads only once.
	trusted string
	stop    context.CancelFunc
	ended   chan error
}

func (g *openGateway) close() {
	if g.port != 0 {
		g.stop()
		<-g.ended
		*g = openGateway{}
	}
}

// runGateway keeps etcd open to split API servers for as long as there are any.
func (m *Maintenance) runGateway(ctx context.Context) error {
	const subject = "the port for split API servers"
	var open openGateway
	defer open.close()
	answer := make(chan error, 1)
	for {
		var err error
		var retry <-chan time.Time
		spec := m.state.Spec()
		if port := neededGatewayPort(spec); port != open.port || port != 0 && open.trusted != etcdTrust(spec) {
			if open.close(); port != 0 {
				open, err = m.openGateway(ctx, spec)
			}
		}
		if m.state.Problems.Report(subject, err); err != nil {
			retry = time.After(gatewayRetry)
		}
		answer <- err
		answer = make(chan error, 1)
		select {
		case <-ctx.Done():
			return nil
		case answer = <-m.gatewayRequests:
		case <-retry:
		case err := <-open.ended:
			open.stop()
			open = openGateway{}
			m.state.Problems.Report(subject, err)
			select {
			case <-ctx.Done():
				return nil
			case <-time.After(gatewayRetry):
			}
		}
	}
}

func etcdTrust(spec *wiring.Spec) string {
	trusted, _ := os.ReadFile(spec.PKI().CACert(pki.EtcdCA)) // the gateway reports a missing file
	return string(trusted)
}

// neededGatewayPort returns zero if no unit uses the gateway.
func neededGatewayPort(spec *wiring.Spec) int {
	recorded, _ := spec.Units().List() // the status reports a damaged record
	if slices.ContainsFunc(recorded, func(unit units.Unit) bool { return unit.GatewayURL != "" }) {
		return spec.GatewayPort()
	}
	return 0
}

func (m *Maintenance) openGateway(ctx context.Context, spec *wiring.Spec) (openGateway, error) {
	listener, err := claim.ListenForUnits(ctx, spec)
	if err != nil {
		return openGateway{}, err
	}
	gateway := datastore.Gateway{Dir: spec.Dir, TLS: membership.PeerTLS(spec.PKI()), Unit: func() datadir.EtcdClient { return m.state.Spec().EtcdClient() }}
	ctx, stop := context.WithCancel(ctx)
	open := openGateway{port: spec.GatewayPort(), trusted: etcdTrust(spec), stop: stop, ended: make(chan error, 1)}
	go func() { open.ended <- gateway.Serve(ctx, listener) }()
	return open, nil
}
