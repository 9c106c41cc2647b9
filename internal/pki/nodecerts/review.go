package nodecerts

import (
	"fmt"
	"net"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/kubernetes/pkg/apis/certificates"
)

// review returns the reason not to approve a request, or nil.
func review(request *certificatesv1.CertificateSigningRequest, nodes []*corev1.Node) error {
	spec := request.Spec
	name, isNode := strings.CutPrefix(spec.Username, "system:node:")
	if !isNode || !slices.Contains(spec.Groups, user.NodesGroup) {
		return fmt.Errorf("the requester, %s, is not a node", spec.Username)
	}
	wanted, err := certificates.ParseCSR(spec.Request)
	if err != nil {
		return err
	}
	if wanted.Subject.CommonName != spec.Username {
		return fmt.Errorf("%s asks in the name of %s", spec.Username, wanted.Subject.CommonName)
	}
	usages := sets.NewString()
	for _, usage := range spec.Usages {
		usages.Insert(string(usage))
	}
	if err := certificates.ValidateKubeletServingCSR(wanted, usages); err != nil {
		return err
	}
	i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return node.Name == name })
	if i < 0 {
		return fmt.Errorf("the node %s has not registered", name)
	}
	hosts := wanted.DNSNames
	for _, ip := range wanted.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	for _, host := range hosts {
		if err := checkOwner(host, nodes[i], nodes); err != nil {
			return err
		}
	}
	return nil
}

// checkOwner checks that host belongs to node. A kubelet writes its own addresses,
// so an address that two nodes claim is approved for neither.
func checkOwner(host string, node *corev1.Node, nodes []*corev1.Node) error {
	if isNamed(node, host) {
		return nil
	}
	if !lists(node, host) || strings.Contains(host, "*") {
		return fmt.Errorf("%s is neither the name nor an address of the node %s", host, node.Name)
	}
	if net.ParseIP(host).IsLoopback() {
		return nil // every node has the loopback addresses
	}
	for _, other := range nodes {
		if other != node && (isNamed(other, host) || lists(other, host)) {
			return fmt.Errorf("the node %s asks for %s, which the node %s has too; if that one is gone, delete it", node.Name, host, other.Name)
		}
	}
	return nil
}

// isNamed reports whether host is the node's name. It is false for an IP address,
// so that a node cannot claim an address by using it as its name.
func isNamed(node *corev1.Node, host string) bool {
	return strings.EqualFold(node.Name, host) && net.ParseIP(host) == nil
}

func lists(node *corev1.Node, host string) bool {
	ip := net.ParseIP(host)
	return slices.ContainsFunc(node.Status.Addresses, func(address corev1.NodeAddress) bool {
		return strings.EqualFold(address.Address, host) || ip != nil && ip.Equal(net.ParseIP(address.Address))
	})
}
