// Package apiserver is the component that runs kube-apiserver.
package apiserver

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/builtin"
	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/internal/supervisor"
	"github.com/master/master/internal/upstream/exits"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

// Name is the component's name.
const Name = "apiserver"

// Options configure kube-apiserver.
type Options struct {
	config.APIServer
	Origins configfile.Origins
	Dir     datadir.Dir

	BindAddress string
	SecurePort  int
	Advertised  netip.Addr
	// Hosts are the names and addresses in its serving certificate.
	Hosts         []string
	ServiceCIDRs  []string
	ClusterDomain string
	// Etcd names an external etcd. If it names none, the embedded one is used.
	Etcd config.Etcd
	// Tunnel is set if the process runs the tunnel.
	Tunnel bool
	// Scheduler is read for its GPU settings, which admission shares.
	Scheduler config.Scheduler
}

// New returns the component.
func New(o Options) components.Component {
	s := &instance{Options: o, pki: pki.Store(o.Dir.PKI())}
	return components.Component{Name: Name, Certificates: certificates(o.Hosts), Configure: func() (components.Plan, error) {
		settings := slices.Concat(s.flags(), s.interceptLeasesArg(), s.tunnelArg(), s.sharedGPUArgs())
		return components.Plan{
			Settings: settings, Files: flags.Files(s.settings().Override(o.Args)), Verify: s.verify, Probe: probe, Run: s.run,
			Builtin: builtin.Plan{Stock: s.stock},
		}, nil
	}}
}

// instance is a configured kube-apiserver.
type instance struct {
	Options
	pki pki.Store
}

func (o Options) usesEmbeddedEtcd() bool { return len(o.Etcd.Servers) == 0 }

func (s *instance) run(ctx context.Context, attempt *supervisor.Attempt, host components.Host) error {
	opts, err := s.options(ctx)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	etcd, err := newEtcdProbe(opts.Etcd.StorageConfig)
	if err != nil {
		return supervisor.Because(supervisor.ReasonConfig, err)
	}
	defer etcd.close()
	if err := attempt.Await(ctx, etcd.check); err != nil {
		return err
	}
	if err := s.checkCluster(ctx); err != nil {
		return err
	}

	ctx, started, cancel := withStartGrace(ctx)
	defer cancel()
	socket, err := listen(ctx, host.SecurePort, opts.SecureServing.BindAddress, opts.SecureServing.BindPort)
	if err != nil {
		return err
	}
	defer socket.sever()
	ctx, opts.SecureServing.Listener = socket.serverContext(ctx), socket
	var join *virtualHost
	if s.usesEmbeddedEtcd() {
		join = &virtualHost{name: membership.ServerName, certFile: s.pki.LeafFile(membership.PeerLeafName), handler: host.Join}
	}
	join.addCertificate(opts.SecureServing.SecureServingOptions)

	// The informer name must be unique in the process, so even an attempt that hangs must
	// release it.
	if opts.InformerName, err = cache.NewInformerName("kube-apiserver"); err != nil {
		return err
	}
	releaseName := sync.OnceFunc(opts.InformerName.Release)
	context.AfterFunc(ctx, releaseName)
	defer releaseName()

	access := newAccess(host, s.InterceptLeases, opts.Admission.GenericAdmission)
	access.tunnel = s.tunnelRoute(host)
	proxyAdmissionWebhooks(opts.Admission.GenericAdmission)
	return awaitEnd(ctx, exits.Go(func() error { return serve(ctx, opts, attempt, socket, join, access, started) }), etcd)
}

// awaitEnd waits for the server to return. It stops waiting if the server has drained
// and etcd is unavailable, as after a loss of quorum. Upstream's shutdown would keep
// trying to delete its leases, which expire anyway.
func awaitEnd(ctx context.Context, ended <-chan error, etcd *etcdProbe) error {
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(drainTime):
	}
	probe, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if etcd.check(probe) != nil {
		return nil
	}
	return <-ended
}

// serve takes the steps of upstream's app.Run, with our filters added between them.
func serve(ctx context.Context, opts options.CompletedOptions, attempt *supervisor.Attempt, socket *listener, join *virtualHost, access *access, started func()) (err error) {
	parts := assembly{tunnel: access.tunnel}
	defer func() {
		// The attempt fails first, so that what upstream logs as it stops does not hide the cause.
		if err != nil {
			attempt.Fail(err)
		}
		parts.release()
	}()
	cfg, err := parts.newConfig(opts)
	if err != nil {
		return err
	}
	loopback := cfg.Aggregator.GenericConfig.LoopbackClientConfig
	self, err := kubernetes.NewForConfig(loopback)
	if err != nil {
		return err
	}
	if err := access.install(cfg); err != nil {
		return err
	}
	defer followCAs(cfg, access.host.Callers)()
	cacheCertificates(&cfg.Aggregator.GenericConfig.Authentication, cfg.Aggregator.GenericConfig.SecureServing.ClientCA)
	growStacksEarly(&cfg.Aggregator.GenericConfig.Authentication)
	serveComponentStatuses(cfg, access.host.EssentialLeaders)
	fence := newTermFence(self)
	fence.install(&cfg.Aggregator.GenericConfig.Config)
	reportActivity(&cfg.Aggregator.GenericConfig.Config, access.host)
	ready := make(chan struct{})
	holdUntilWarm(&cfg.Aggregator.GenericConfig.Config, cfg.KubeAPIs.ControlPlane.VersionedInformers.Rbac().V1(), socket.port, ready)
	join.install(&cfg.Aggregator.GenericConfig.Config)
	socket.install(&cfg.Aggregator.GenericConfig.Config)
	addBootstrapHooks := hastenBootstrap(cfg.KubeAPIs.ControlPlane.Generic)
	openAPI := deferOpenAPI(cfg.KubeAPIs.ControlPlane.Generic)

	completed, err := cfg.Complete()
	if err != nil {
		return err
	}
	quietHeartbeats(cfg.KubeAPIs, self, func() bool { return !socket.port.SawOtherServers() && access.host.IsOnlyAPIServer() })
	if err := keepEndpoint(cfg.KubeAPIs, socket.port); err != nil {
		return err
	}
	chain, err := app.CreateServerChain(completed)
	if err != nil {
		return err
	}
	if err := addBootstrapHooks(chain.GenericAPIServer); err != nil {
		return err
	}
	if err := openAPI.attach(chain.GenericAPIServer.NextDelegate()); err != nil {
		return err
	}
	prepared, err := chain.PrepareRun()
	if err != nil {
		return err
	}
	openAPI.dropDefinitions()
	defer openAPI.release()
	run := func(ctx context.Context) error {
		defer socket.severOnceDrained(cfg.Aggregator.GenericConfig.DrainedNotify())()
		return prepared.Run(ctx)
	}
	return component.Parallel(ctx, run, fence.run, access.failures.reporter(self, access.host.OnProblem), func(ctx context.Context) error {
		if err := reportReady(ctx, attempt, self); err != nil {
			return err
		}
		close(ready)
		started()
		return access.keepKubeletBinding(ctx, loopback)
	})
}
