package nodeloadbalancer

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
)

// These are the reasons of conditions and of Events.
const (
	reasonAssigned     = "AddressesAssigned"
	reasonPortReserved = "PortReserved"
	reasonPortTaken    = "PortTaken"
	reasonNoAddress    = "NoNodeAddress"
)

// cluster is the state from which all assignments follow.
type cluster struct {
	services []*corev1.Service
	nodes    []*corev1.Node
	// endpoints is keyed by Service.
	endpoints map[cache.ObjectName][]*discoveryv1.EndpointSlice
}

// assignment is what one Service gets.
type assignment struct {
	service   *corev1.Service
	held      []port
	addresses []string
	// reason and problem say why there are no addresses.
	reason, problem string
}

// assign decides for every Service of ours. A Service keeps each port that it holds for as
// long as it lists the port, so neither another Service nor an outage takes one away.
// A free port goes to the oldest Service that can have all of its ports.
func (c cluster) assign(reserved map[port]string) []assignment {
	services := slices.SortedFunc(slices.Values(c.services), func(a, b *corev1.Service) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	candidates, nodeAddresses := c.nodeAddresses(), sets.New[string]()
	for _, candidate := range candidates {
		nodeAddresses.Insert(candidate.ip.String())
	}

	table := portTable{hosts: c.hostPorts(reserved), holders: map[port]*corev1.Service{}}
	ours := slices.DeleteFunc(slices.Clone(services), func(service *corev1.Service) bool { return !isOurs(service) })
	for _, service := range ours {
		table.take(service, stillHeld(service))
	}
	for _, service := range services {
		table.take(service, portsUsedOtherwise(service, nodeAddresses))
	}

	assignments := make([]assignment, len(ours))
	for i, service := range ours {
		a, listed := assignment{service: service}, portsOf(service)
		// kube-proxy redirects all of a Service's ports, so one bad port costs it every address.
		if a.reason, a.problem = table.objection(service, listed); a.reason == "" {
			table.take(service, listed)
			if a.addresses, a.problem = c.addressesFor(service, candidates); a.problem != "" {
				a.reason = reasonNoAddress
			}
		}
		a.held = slices.DeleteFunc(listed, func(p port) bool { return table.holders[p] != service })
		assignments[i] = a
	}
	return assignments
}

// portTable records who has each port of the nodes' addresses.
type portTable struct {
	hosts   map[port]string
	holders map[port]*corev1.Service
}

// take gives the Service those of the ports that are free.
func (t portTable) take(service *corev1.Service, ports []port) {
	for _, p := range ports {
		if t.hosts[p] == "" && t.holders[p] == nil {
			t.holders[p] = service
		}
	}
}

// objection says why the Service cannot have all of the ports. It is empty if it can.
func (t portTable) objection(service *corev1.Service, ports []port) (reason, problem string) {
	for _, p := range ports {
		if user := t.hosts[p]; user != "" {
			return reasonPortReserved, fmt.Sprintf("The hosts need port %s for %s, so this Service gets no address. Give the Service another port.", p, user)
		}
	}
	for _, p := range ports {
		if holder := t.holders[p]; holder != nil && holder != service {
			return reasonPortTaken, fmt.Sprintf("The Service %s has port %s on the nodes, so this Service gets no address. Give one of the two another port, or put both behind an ingress.",
				cache.MetaObjectToName(holder), p)
		}
	}
	return "", ""
}
