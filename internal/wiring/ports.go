package wiring

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// httpsPort is never reserved for the endpoint. There it usually belongs to a load
// balancer on another host, and an ingress controller needs it on the nodes.
const httpsPort = 443

// masterPorts returns the TCP ports that the control plane needs on its hosts, each with
// what uses it. A host may also be a node, so node-loadbalancer gives these to no Service.
// The ports of optional components are included, so that turning one on breaks nothing.
//
// Add the port of every new listener here.
func (s *Spec) masterPorts() map[int]string {
	cfg, ports := s.Config, map[int]string{}
	if s.RunsAPIServer() {
		// `master split` gives each unit a port above the master's.
		for position := range s.Catalog {
			ports[cfg.StatusPort+position] = "the status port of a split unit"
		}
	}
	if _, port := cfg.SplitEndpoint(); cfg.Endpoint != "" && port != httpsPort {
		ports[port] = "the cluster's endpoint"
	}
	etcdURLs := slices.Clone(cfg.Etcd.Servers)
	for _, arg := range cfg.Etcd.Args.Only("listen-client-urls", "listen-client-http-urls", "listen-metrics-urls") {
		etcdURLs = append(etcdURLs, strings.Split(arg.Value, ",")...)
	}
	for _, address := range etcdURLs {
		if parsed, err := url.Parse(address); err == nil {
			port, _ := strconv.Atoi(parsed.Port()) // a Unix socket has none
			ports[port] = "etcd"
		}
	}
	ports[int(peerPort(cfg))] = "etcd's peer port"
	ports[s.TunnelPort()] = "the tunnel"
	ports[cfg.GPUExtender.Port] = "the GPU extender"
	ports[cfg.Status.SchedulerPort] = "the scheduler"
	ports[cfg.Status.ControllersPort] = "the controllers"
	ports[cfg.StatusPort] = "master's status port"
	ports[cfg.SecurePort] = "the API server"
	delete(ports, 0)
	return ports
}
