package apiserver

import (
	"net"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/controlplane"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"

	"github.com/master/master/internal/components"
)

// keepEndpoint ties the kubernetes Service to the port. The Service's endpoints tell the port
// whether other API servers exist, and while the port holds callers, its endpoint stays in
// the Service. It must be called after Complete, which makes the reconciler.
func keepEndpoint(cfg *controlplane.Config, port components.SecurePort) error {
	cfg.EndpointReconcilerConfig.Reconciler = heldEndpoint{cfg.EndpointReconcilerConfig.Reconciler, port}
	own := cfg.ControlPlane.Generic.PublicAddress.String()
	note := func(object any) {
		slice, ok := object.(*discoveryv1.EndpointSlice)
		if ok && slice.Namespace == metav1.NamespaceDefault && slice.Name == "kubernetes" {
			port.NoteOtherServers(slices.ContainsFunc(slice.Endpoints, func(endpoint discoveryv1.Endpoint) bool {
				return !slices.Contains(endpoint.Addresses, own)
			}))
		}
	}
	_, err := cfg.ControlPlane.VersionedInformers.Discovery().V1().EndpointSlices().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: note, UpdateFunc: func(_, object any) { note(object) },
	})
	return err
}

// heldEndpoint stops upstream from removing the only endpoint as the server stops and starts,
// which would make kube-proxy refuse the pods' connections.
type heldEndpoint struct {
	reconcilers.EndpointReconciler
	port components.SecurePort
}

func (e heldEndpoint) RemoveEndpoints(service string, ip net.IP, ports []corev1.EndpointPort) error {
	if e.port.Holds() {
		return nil
	}
	return e.EndpointReconciler.RemoveEndpoints(service, ip, ports)
}
