package apiserver

import (
	"net"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/kubernetes/pkg/controlplane/reconcilers"
)

// noLeases is a store in which this server has not written its lease.
type noLeases struct{ reconcilers.Leases }

func (noLeases) RemoveLease(ip string) error { return storage.NewKeyNotFoundError(ip, 0) }

func TestServerThatStopsBeforeItsFirstLeaseLeavesTheService(t *testing.T) {
	client, ip := fake.NewClientset(), net.ParseIP("10.0.0.1")
	adapter, ports := reconcilers.NewEndpointsAdapter(client.CoreV1(), client.DiscoveryV1()), []corev1.EndpointPort{{Name: "https", Port: 6443}}
	endpoint := &quietEndpoint{
		EndpointReconciler: reconcilers.NewLeaseEndpointReconciler(adapter, noLeases{}),
		single:             reconcilers.NewMasterCountEndpointReconciler(1, adapter),
		alone:              func() bool { return true },
	}
	listed := func() bool {
		slice, err := client.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
		if err != nil {
			t.Fatal(err)
		}
		return len(slice.Endpoints) > 0
	}
	if err := endpoint.ReconcileEndpoints("kubernetes", ip, ports, true); err != nil {
		t.Fatal(err)
	}
	if err := endpoint.RemoveEndpoints("kubernetes", ip, ports); !storage.IsNotFound(err) || !listed() {
		t.Errorf("a server that starts must stay listed, and report its missing lease; got %v", err)
	}
	endpoint.StopReconciling()
	if err := endpoint.RemoveEndpoints("kubernetes", ip, ports); err != nil || listed() {
		t.Errorf("a server that stops must leave the Service; got %v", err)
	}
}
