package apiserver

import (
	"context"
	"net"
	"net/http"
	"sync"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/apiserver"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	aggregatorscheme "k8s.io/kube-aggregator/pkg/apiserver/scheme"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/cmd/kube-apiserver/app/options"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/generated/openapi"
)

// assembly holds the parts of a server while it is built. Upstream opens connections and
// starts goroutines as it builds a server, and releases them only when a running server
// stops. After a failed start it exits instead.
type assembly struct {
	generic   *server.Config
	informers informers.SharedInformerFactory
	builtin   *controlplane.Config
	stores    stores
	tunnel    *tunnelRoute
}

// newConfig takes the steps of app.NewConfig, which drops the finished parts if a later one fails.
func (a *assembly) newConfig(opts options.CompletedOptions) (*app.Config, error) {
	generic, shared, storage, err := controlplaneapiserver.BuildGenericConfig(opts.CompletedOptions,
		[]*runtime.Scheme{legacyscheme.Scheme, apiextensions.Scheme, aggregatorscheme.Scheme},
		controlplane.DefaultAPIResourceConfigSource(), openapi.GetOpenAPIDefinitions, opts.InformerName)
	a.generic, a.informers = generic, shared
	if err != nil {
		return nil, err
	}
	a.tunnel.install(generic)
	builtin, resolver, initializers, err := app.CreateKubeAPIServerConfig(opts, generic, shared, storage)
	if err != nil {
		return nil, err
	}
	a.builtin = builtin
	proxy := builtin.ControlPlane.ProxyTransport
	credentials := webhook.NewDefaultAuthenticationInfoResolverWrapper(proxy, generic.EgressSelector, generic.LoopbackClientConfig, generic.TracerProvider)
	extensions, err := controlplaneapiserver.CreateAPIExtensionsConfig(*generic, shared, initializers, opts.CompletedOptions, opts.MasterCount,
		resolver, func(next webhook.AuthenticationInfoResolver) webhook.AuthenticationInfoResolver {
			return proxyURLWebhooks(credentials(next))
		})
	if err != nil {
		return nil, err
	}
	aggregator, err := controlplaneapiserver.CreateAggregatorConfig(*generic, opts.CompletedOptions, shared, resolver, proxy, builtin.ControlPlane.PeerProxy, initializers)
	if err != nil {
		return nil, err
	}
	for _, each := range []*server.Config{generic, &extensions.GenericConfig.Config, &aggregator.GenericConfig.Config} {
		each.RESTOptionsGetter = a.stores.track(each.RESTOptionsGetter)
	}
	return &app.Config{Options: opts, KubeAPIs: builtin, ApiExtensions: extensions, Aggregator: aggregator}, nil
}

// release frees whatever the server has not freed by running and stopping.
func (a *assembly) release() {
	defer a.stores.destroy()
	if a.generic == nil || a.generic.SecureServing == nil {
		return // Nothing has been started yet.
	}
	select {
	case <-a.generic.DrainedNotify():
		return // The server has run.
	default:
	}
	if err := signalShutdown(*a.generic); err != nil {
		klog.ErrorS(err, "The failed start of the API server leaves goroutines behind")
	}
	if a.informers != nil {
		// An informer drops its event handlers, and all that they refer to, when it stops.
		a.informers.Start(ended().Done())
	}
	if a.builtin == nil {
		return
	}
	trust := a.builtin.ControlPlane.ClusterAuthenticationInfo
	stopReloading(trust.ClientCA, trust.RequestHeaderCA)
	if peers := a.builtin.ControlPlane.PeerEndpointLeaseReconciler; peers != nil {
		peers.Destroy()
	}
	if endpoints := a.builtin.EndpointReconcilerConfig.Reconciler; endpoints != nil {
		endpoints.Destroy()
	}
}

// signalShutdown runs and stops a server that has no API and no port. A copy of a
// configuration shares its lifecycle signals, which nothing but a stopping server can
// raise. They end the etcd health checks, the KMS clients, the authorizers and the
// admission plugins. The run also stops flow control and the reloading of certificates.
func signalShutdown(cfg server.Config) error {
	serving := cfg.SecureServing
	cfg.SecureServing = &server.SecureServingInfo{
		Listener: newIdleListener(), DisableHTTP2: true, Cert: serving.Cert, SNICerts: serving.SNICerts, ClientCA: serving.ClientCA,
	}
	cfg.ExternalAddress, cfg.LoopbackClientConfig, cfg.DebugSocketPath = "localhost:0", &rest.Config{}, ""
	cfg.BuildHandlerChainFunc = func(api http.Handler, _ *server.Config) http.Handler { return api }
	cfg.PostStartHooks, cfg.AuditBackend, cfg.OpenAPIConfig, cfg.OpenAPIV3Config = nil, nil, nil, nil
	cfg.ShutdownDelayDuration, cfg.ShutdownWatchTerminationGracePeriod = 0, 0
	empty, err := cfg.Complete(nil).New("failed-start", server.NewEmptyDelegate())
	if err != nil {
		return err
	}
	return empty.PrepareRun().RunWithContext(ended())
}

// stopReloading shuts down the work queues of CA files that were loaded and never watched.
func stopReloading(files ...dynamiccertificates.CAContentProvider) {
	for _, file := range files {
		if reloader, ok := file.(dynamiccertificates.ControllerRunner); ok {
			reloader.Run(ended(), 1)
		}
	}
}

// ended returns a cancelled context. Whatever is run with it only cleans up.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

// idleListener accepts no connection. A server that has no listener never finishes stopping.
type idleListener struct {
	closed <-chan struct{}
	close  func()
}

func newIdleListener() *idleListener {
	closed := make(chan struct{})
	return &idleListener{closed, sync.OnceFunc(func() { close(closed) })}
}

func (l *idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l *idleListener) Close() error {
	l.close()
	return nil
}

func (*idleListener) Addr() net.Addr { return &net.UnixAddr{Net: "unix", Name: "no socket"} }
