package nodes

import (
	"context"
	"fmt"
	"net/netip"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// DNSAddress returns the DNS Service's IP, which by convention is the tenth
// address of the first Service range.
func DNSAddress(services netip.Prefix) (netip.Addr, error) {
	address := services.Masked().Addr()
	for range 10 {
		address = address.Next()
	}
	if !services.Contains(address) {
		return address, fmt.Errorf("the range of Services, %s, has no tenth address for DNS; widen serviceCIDRs", services)
	}
	return address, nil
}

// FindDNS returns the address of the cluster's DNS Service, or the one that it will have.
func FindDNS(ctx context.Context, client kubernetes.Interface) (netip.Addr, error) {
	service, err := client.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, "kube-dns", metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return netip.Addr{}, err
	}
	if address, err := netip.ParseAddr(service.Spec.ClusterIP); err == nil {
		return address, nil
	}
	ranges, err := client.NetworkingV1().ServiceCIDRs().Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return netip.Addr{}, fmt.Errorf("reading the range of Services: %w", err)
	}
	services, err := netip.ParsePrefix(ranges.Spec.CIDRs[0])
	if err != nil {
		return netip.Addr{}, err
	}
	return DNSAddress(services)
}
