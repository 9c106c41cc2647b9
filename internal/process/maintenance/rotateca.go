package maintenance

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/transport"

	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/components/simnodes"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/nodes"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/pki/rotation"
	"github.com/master/master/internal/process/state"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/pkg/controllers"
)

const (
	// streamTimeout is how long a cancelled request has to end.
	streamTimeout = 3 * time.Second
	// certificateCache is how long client-go keeps a certificate that it has read, with a margin.
	certificateCache = 1500 * time.Millisecond
	restartTimeout   = 2 * time.Minute
	peersTimeout     = 20 * time.Second
)

// caFlags are the flags of the API server and the controllers by which each authority takes effect.
var caFlags = map[pki.Authority][]string{
	pki.ServingCA: {"root-ca-file"},
	pki.ClientCA: {
		"client-ca-file", "cluster-signing-cert-file",
		"cluster-signing-kube-apiserver-client-cert-file", "cluster-signing-kubelet-client-cert-file",
	},
	pki.KubeletServingCA: {"kubelet-certificate-authority", "cluster-signing-cert-file", "cluster-signing-kubelet-serving-cert-file"},
	pki.FrontProxyCA:     {"requestheader-client-ca-file"},
}

// RotateCA answers `master certs rotate-ca`.
func (m *Maintenance) RotateCA(ctx context.Context, request rotation.Request) (rotation.Result, error) {
	if _, isUnit := m.ownUnit(); isUnit || !m.state.Spec().HasKeys() {
		return rotation.Result{}, errors.New("this process is not the cluster's master; run this on the master")
	}
	rotator, err := m.rotator()
	if err != nil {
		return rotation.Result{}, err
	}
	return rotator.Do(ctx, request)
}

func (m *Maintenance) newRotator() (*rotation.Rotator, error) {
	client, err := kubernetes.NewForConfig(m.state.Cluster)
	return rotation.New(rotation.Options{
		Process: rotating{m, client}, Store: m.state.Spec().PKI(), Client: client, Log: m.state.Log, RealNodes: simnodes.Label + "!=true",
		OnProblem: func(err error) { m.state.Problems.Report("the rotation of a CA", err) },
	}), err
}

func (m *Maintenance) followRotations(ctx context.Context) error {
	rotator, err := m.rotator()
	if err != nil || !m.state.Supervisor.Await(ctx, state.APIServes) {
		return err
	}
	return rotator.Follow(ctx)
}

// ownUnit returns the record of the split unit that this process is, if it is one.
func (m *Maintenance) ownUnit() (units.Unit, bool) {
	dir := string(m.state.Spec().Dir)
	unit, err := units.Read(filepath.Join(filepath.Dir(dir), units.FileName))
	return unit, err == nil && filepath.Base(dir) == units.DataDir
}

// rotating is the process as a rotation sees it.
type rotating struct {
	*Maintenance
	client kubernetes.Interface
}

func masterName(member string) string { return "the master " + member }
func unitName(unit units.Unit) string { return "the unit " + unit.Name }
func hostName(host string) string     { return "the API server on " + host }

func (r rotating) Names() []string {
	spec := r.state.Spec()
	host, _ := os.Hostname() // the API server does not start without one
	switch unit, isUnit := r.ownUnit(); {
	case isUnit:
		return []string{unitName(unit), hostName(host)}
	case spec.OwnsEtcd():
		return []string{masterName(membership.LocalName(spec.Dir))}
	default:
		return []string{masterName(fmt.Sprintf("%s:%d", host, spec.Config.SecurePort)), hostName(host)}
	}
}

func (r rotating) Peers(ctx context.Context) (rotation.Peers, error) {
	ctx, cancel := context.WithTimeout(ctx, peersTimeout)
	defer cancel()
	spec := r.state.Spec()
	peers := rotation.Peers{Open: !spec.OwnsEtcd()}
	recorded, _ := spec.Units().List() // the rotation reports a damaged record
	for _, unit := range recorded.Of(apiserver.Name) {
		if !unit.Stock {
			peers.Units = append(peers.Units, unitName(unit))
		}
	}
	peers.Names = slices.Clone(peers.Units)
	metadata, err := spec.Dir.ReadMetadata()
	switch _, isUnit := r.ownUnit(); {
	case err != nil || isUnit:
	case peers.Open:
		err = r.addAPIServers(ctx, &peers)
	case spec.RunsEtcd() && metadata.Membership.Clustered:
		err = r.addMembers(ctx, &peers, recorded.Of(etcd.Name))
	}
	return peers, err
}

func (r rotating) addMembers(ctx context.Context, peers *rotation.Peers, etcdUnits units.List) error {
	cluster, err := membership.Connect(r.state.Spec().Dir)
	if err != nil {
		return err
	}
	defer cluster.Close()
	members, err := cluster.Members(ctx)
	for _, member := range members {
		if member.Self || slices.ContainsFunc(etcdUnits, func(unit units.Unit) bool { return unit.PeerURL == member.PeerURL }) {
			continue
		}
		if peers.Names = append(peers.Names, masterName(member.String())); !member.Reachable {
			peers.Down = append(peers.Down, masterName(member.String()))
		}
	}
	return err
}

// addAPIServers finds the masters that share an external etcd, by the Lease that each API server holds.
func (r rotating) addAPIServers(ctx context.Context, peers *rotation.Peers) error {
	leases, err := r.client.CoordinationV1().Leases(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{LabelSelector: "apiserver.kubernetes.io/identity=kube-apiserver"})
	if err != nil {
		return err
	}
	for _, lease := range leases.Items {
		if name := hostName(lease.Labels[corev1.LabelHostname]); !slices.Contains(r.Names(), name) {
			peers.Names = append(peers.Names, name)
		}
	}
	return nil
}

func (r rotating) Enforce(ctx context.Context, authority pki.Authority, before, now pki.Rotation) error {
	spec := r.state.Spec()
	if err := spec.Issuer().SetRotation(authority, now); err != nil {
		return err
	}
	sameCAs := slices.Equal(before.New.Cert, now.New.Cert)
	if sameCAs && before.Phase == now.Phase {
		return nil
	}
	trustChanged := !sameCAs || before.InProgress() != now.InProgress()
	if err := r.state.Callers.ReloadCAs(ctx); err != nil {
		return err
	}
	// These components read the files only when they start.
	switch {
	case authority == pki.EtcdCA && trustChanged:
		// An etcd that has no peers has no use for the CA. A damaged record has stopped the start.
		if metadata, _ := spec.Dir.ReadMetadata(); metadata.Membership.Clustered {
			r.restart(ctx, etcd.Name)
		}
		if spec.UsesEtcdUnit() {
			r.restart(ctx, apiserver.Name)
		}
		_ = r.SyncGateway(ctx) // the status shows a failure
	case authority == pki.KubeletServingCA && trustChanged:
		r.restart(ctx, apiserver.Name)
		r.restart(ctx, addons.Name)
	case authority == pki.ClientCA && (now.Phase != pki.Trusting || before.InProgress()):
		r.awaitOwnClients(ctx, before, now)
	}
	if (authority == pki.ClientCA || authority == pki.FrontProxyCA) && !now.InProgress() {
		r.endStreams(ctx, now.Dropped())
	}
	if authority != pki.EtcdCA && authority != pki.FrontProxyCA {
		for _, name := range spec.Components.Names() {
			if name == controllers.Name || strings.HasPrefix(name, controllers.Name+"-") {
				r.restart(ctx, name)
			}
		}
	}
	return ctx.Err()
}

// awaitOwnClients gives the process's clients the time to take up certificates from another CA.
func (rotating) awaitOwnClients(ctx context.Context, before, now pki.Rotation) {
	was, _ := before.Signing()
	if is, _ := now.Signing(); !slices.Equal(was.Cert, is.Cert) {
		select {
		case <-ctx.Done():
		case <-time.After(transport.CertCallbackRefreshDuration + certificateCache):
		}
	}
}

// endStreams ends the open requests of a dropped CA's certificates. A session of `kubectl exec`
// ignores its cancellation, and only a restart of the API server closes its connection.
func (r rotating) endStreams(ctx context.Context, dropped []*x509.Certificate) {
	if wait.PollUntilContextTimeout(ctx, streamTimeout/30, streamTimeout, true, func(context.Context) (bool, error) {
		return r.state.Callers.Cancel(dropped) == 0, nil
	}) != nil {
		r.restart(ctx, apiserver.Name)
	}
}

// restart restarts a component if the process has it, and waits if it was ready. A failure is
// only logged, because the supervisor retries the component with the same files.
func (r rotating) restart(ctx context.Context, name string) {
	ctx, cancel := context.WithTimeout(ctx, restartTimeout)
	defer cancel()
	var err error
	if status, found := supervisor.Find(r.state.Statuses(), name); found && status.State.Ready() {
		err = r.state.Supervisor.RestartAndWait(ctx, name)
	} else if found {
		_, err = r.state.Supervisor.Restart(name)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		r.state.Log.Warn("A component is not back after the rotation of a CA has restarted it", "name", name, "err", err.Error())
	}
}

func (r rotating) PublishForNodes(ctx context.Context) error {
	return r.publishOnce(ctx, nodes.Publisher{Admin: r.state.Cluster, Client: r.client}.Update)
}

func (r rotating) Overrides(authority pki.Authority) (found []string) {
	spec := r.state.Spec()
	for _, arg := range slices.Concat(spec.Config.APIServer.Args, spec.Config.Controllers.Args).Only(caFlags[authority]...) {
		// A signer needs a file with one certificate, which the authority's own is not during a rotation.
		isOwn := arg.Value == spec.PKI().CACert(authority) && !strings.HasPrefix(arg.Name, "cluster-signing")
		if arg.Value != "" && !isOwn {
			found = append(found, fmt.Sprintf("%s has the flag %s, and the rotation does not change that file; remove the flag, or keep the file up to date yourself", r.Names()[0], arg))
		}
	}
	return found
}

func (r rotating) Kubelets(ca *x509.Certificate) []string { return r.state.Callers.Kubelets(ca) }

func (r rotating) ManualKubeletApproval() bool {
	return r.state.Spec().Config.Controllers.ManualKubeletApproval
}

func (r rotating) DialNode(ctx context.Context, network, address string) (net.Conn, error) {
	return r.state.Egress.Dial(ctx, network, address)
}
