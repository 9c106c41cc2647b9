package nodeloadbalancer

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// nodeAddress is one address of a node.
type nodeAddress struct {
	ip   netip.Addr
	node *corev1.Node
}

func (a nodeAddress) family() corev1.IPFamily {
	if a.ip.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}

// nodeAddresses returns the external addresses first, because clients tend to use the first
// one. The internal ones are needed too: behind a cloud's NAT, packets arrive addressed to them.
func (c cluster) nodeAddresses() (all []nodeAddress) {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP} {
		var found []nodeAddress
		for _, node := range c.nodes {
			for _, address := range node.Status.Addresses {
				if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind && ip.IsGlobalUnicast() {
					found = append(found, nodeAddress{ip.Unmap().WithZone(""), node})
				}
			}
		}
		slices.SortFunc(found, func(a, b nodeAddress) int { return cmp.Or(a.ip.Compare(b.ip), cmp.Compare(a.node.Name, b.node.Name)) })
		all = append(all, found...)
	}
	return all
}

func takesTraffic(node *corev1.Node) bool {
	_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
	return !excluded && node.DeletionTimestamp == nil && slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// addressesFor chooses a Service's addresses. If there are none, it says why.
func (c cluster) addressesFor(service *corev1.Service, candidates []nodeAddress) (addresses []string, whyNone string) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(a nodeAddress) bool {
		return !takesTraffic(a.node) || !slices.Contains(service.Spec.IPFamilies, a.family())
	})
	if len(candidates) == 0 {
		return nil, fmt.Sprintf("No Ready node has an address of the Service's IP families %v. Join a node that has one, or remove the label %s from it.",
			service.Spec.IPFamilies, corev1.LabelNodeExcludeBalancers)
	}
	if requested := service.Spec.LoadBalancerIP; requested != "" {
		ip, _ := netip.ParseAddr(requested) // a malformed address matches no node
		if candidates = slices.DeleteFunc(candidates, func(a nodeAddress) bool { return a.ip != ip }); len(candidates) == 0 {
			return nil, fmt.Sprintf("spec.loadBalancerIP is %.50q, which is not the address of a Ready node. Correct it or remove it.", requested)
		}
	}
	if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		// kube-proxy drops the traffic that reaches a node without a pod of the Service.
		hosts := c.nodesWithEndpoints(service)
		if candidates = slices.DeleteFunc(candidates, func(a nodeAddress) bool { return !hosts.Has(a.node.Name) }); len(candidates) == 0 {
			return nil, "externalTrafficPolicy is Local, and no suitable node has a ready pod of this Service. Start a pod, or set the policy to Cluster."
		}
	}
	seen := sets.New[netip.Addr]()
	for _, candidate := range candidates {
		if !seen.Has(candidate.ip) {
			seen.Insert(candidate.ip)
			addresses = append(addresses, candidate.ip.String())
		}
	}
	return addresses, ""
}

// nodesWithEndpoints includes the nodes whose pods still serve while they terminate, as kube-proxy does.
func (c cluster) nodesWithEndpoints(service *corev1.Service) sets.Set[string] {
	names := sets.New[string]()
	for _, slice := range c.endpoints[cache.MetaObjectToName(service)] {
		for _, endpoint := range slice.Endpoints {
			if state := endpoint.Conditions; endpoint.NodeName != nil && (ptr.Deref(state.Ready, true) || ptr.Deref(state.Serving, false)) {
				names.Insert(*endpoint.NodeName)
			}
		}
	}
	return names
}
