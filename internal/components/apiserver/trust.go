package apiserver

import (
	"context"
	"errors"
	"net"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/server/egressselector"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"github.com/master/master/internal/pki/callers"
)

// followCAs lets the rotation of a CA reach the server, until the returned function is called.
func followCAs(cfg *app.Config, tracker *callers.Tracker) (stop func()) {
	// client-go shares the transports that name the same files, and reads their CA file only
	// every five minutes. A dialer of its own gives each attempt a transport of its own.
	if kubelets := &cfg.KubeAPIs.KubeletClientConfig; kubelets.Lookup == nil {
		dialer := &net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}
		kubelets.Lookup = func(egressselector.NetworkContext) (utilnet.DialFunc, error) { return dialer.DialContext, nil }
	}

	generic := &cfg.Aggregator.GenericConfig.Config
	addInnerFilter(generic, tracker.Filter(generic.LongRunningFunc))

	// Upstream watches these files too, but does not say when it has read them.
	published := cfg.KubeAPIs.ControlPlane.ClusterAuthenticationInfo
	files := []dynamiccertificates.CAContentProvider{generic.SecureServing.ClientCA, published.ClientCA, published.RequestHeaderCA}
	tracker.OnReload(func(ctx context.Context) error {
		var errs []error
		for _, file := range files {
			if reloader, ok := file.(dynamiccertificates.ControllerRunner); ok {
				errs = append(errs, reloader.RunOnce(ctx))
			}
		}
		return errors.Join(errs...)
	})
	return func() { tracker.OnReload(nil) }
}
