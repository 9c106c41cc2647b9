package config

import "fmt"

// NodeLoadBalancer configures the component that serves LoadBalancer Services on the nodes' own addresses.
type NodeLoadBalancer struct {
	Client `yaml:",inline"`
	// ReservedTCPPorts are ports that programs on the nodes need, and that no Service
	// gets. The ports of SSH, master and Kubernetes' node programs are always reserved.
	ReservedTCPPorts []int `yaml:"reservedTCPPorts,omitempty"`
	// ReservedUDPPorts are the same for UDP. The ports of DHCP and flannel are always reserved.
	ReservedUDPPorts []int `yaml:"reservedUDPPorts,omitempty"`
}

func (v *validator) nodeLoadBalancer() {
	check := func(field string, ports []int) {
		for _, port := range ports {
			v.check(isPort(port), field, fmt.Sprintf("want ports from 1 to 65535, not %d", port))
		}
	}
	check("nodeLoadBalancer.reservedTCPPorts", v.cfg.NodeLoadBalancer.ReservedTCPPorts)
	check("nodeLoadBalancer.reservedUDPPorts", v.cfg.NodeLoadBalancer.ReservedUDPPorts)
}
