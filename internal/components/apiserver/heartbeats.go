package apiserver

import (
	"net"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	peerreconcilers "k8s.io/apiserver/pkg/reconcilers"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/pkg/controlplane"
	controlplaneapiserver "k8s.io/kubernetes/pkg/controlplane/apiserver"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
)

// slowIdentityRenewal leaves twelve tries within the hour for which an identity Lease lasts.
const slowIdentityRenewal = 5 * time.Minute

var stockIdentityRenewal = controlplaneapiserver.IdentityLeaseRenewIntervalPeriod

// quietHeartbeats thins out the three records that an API server writes every 10 s for other
// API servers. While alone reports that there are none, two are not written at all. It must be
// called after Complete, which makes the endpoint reconciler.
func quietHeartbeats(cfg *controlplane.Config, self kubernetes.Interface, alone func() bool) {
	// This period lasts for the attempt, and the Lease stays valid if another server joins meanwhile.
	controlplaneapiserver.IdentityLeaseRenewIntervalPeriod = stockIdentityRenewal
	if alone() {
		controlplaneapiserver.IdentityLeaseRenewIntervalPeriod = slowIdentityRenewal
	}
	// A user who has set up the proxy between peers expects some.
	if extra := &cfg.ControlPlane.Extra; extra.PeerEndpointLeaseReconciler != nil && extra.PeerProxy == nil {
		extra.PeerEndpointLeaseReconciler = quietPeerLease{extra.PeerEndpointLeaseReconciler, alone}
	}
	if cfg.EndpointReconcilerType == reconcilers.LeaseEndpointReconcilerType {
		single := reconcilers.NewMasterCountEndpointReconciler(1, reconcilers.NewEndpointsAdapter(self.CoreV1(), self.DiscoveryV1()))
		cfg.EndpointReconcilerConfig.Reconciler = &quietEndpoint{EndpointReconciler: cfg.EndpointReconcilerConfig.Reconciler, single: single, alone: alone}
	}
}

// quietPeerLease publishes the server's address to its peers only while it has some.
type quietPeerLease struct {
	peerreconcilers.PeerEndpointLeaseReconciler
	alone func() bool
}

func (l quietPeerLease) UpdateLease(server, ip string, ports []corev1.EndpointPort) error {
	if l.alone() {
		return nil
	}
	return l.PeerEndpointLeaseReconciler.UpdateLease(server, ip, ports)
}

func (l quietPeerLease) RemoveLease(server string) error {
	if err := l.PeerEndpointLeaseReconciler.RemoveLease(server); !storage.IsNotFound(err) {
		return err
	}
	return nil
}

// quietEndpoint keeps a lone server in the kubernetes Service with upstream's reconciler for
// a fixed number of servers, which writes only to correct something.
type quietEndpoint struct {
	reconcilers.EndpointReconciler
	single   reconcilers.EndpointReconciler
	alone    func() bool
	stopping atomic.Bool
}

func (e *quietEndpoint) ReconcileEndpoints(service string, ip net.IP, ports []corev1.EndpointPort, reconcilePorts bool) error {
	if e.alone() {
		return e.single.ReconcileEndpoints(service, ip, ports, reconcilePorts)
	}
	return e.EndpointReconciler.ReconcileEndpoints(service, ip, ports, reconcilePorts)
}

// RemoveEndpoints also serves a server that stops before it has written its first lease.
// Upstream calls it at a start too, where a missing lease is the good outcome.
func (e *quietEndpoint) RemoveEndpoints(service string, ip net.IP, ports []corev1.EndpointPort) error {
	err := e.EndpointReconciler.RemoveEndpoints(service, ip, ports)
	if storage.IsNotFound(err) && e.stopping.Load() {
		return e.single.RemoveEndpoints(service, ip, ports)
	}
	return err
}

func (e *quietEndpoint) StopReconciling() {
	e.stopping.Store(true)
	e.single.StopReconciling()
	e.EndpointReconciler.StopReconciling()
}
