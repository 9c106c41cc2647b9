package wiring

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/components/gpuextender"
)

// httpsPort is never reserved for an endpoint. There it usually belongs to a load
// balancer on another host, and an ingress controller needs it on the nodes.
const httpsPort = 443

// listener is a TCP port that a process may open.
type listener struct {
	setting, purpose string
	port             int
	// used is set if this process runs what listens there.
	used bool
}

// listeners lists the process's ports. Package config checks the core ones against each other,
// and cannot tell which optional components run. Add the port of every new listener here.
func (s *Spec) listeners() (core, optional []listener) {
	cfg := s.Config
	core = []listener{
		{"securePort", "the API server", cfg.SecurePort, s.RunsAPIServer()},
		{"statusPort", "master's status port", cfg.StatusPort, true},
		{"status.controllersPort", "the controllers", cfg.Status.ControllersPort, cfg.Status.ControllersPort != 0},
		{"status.schedulerPort", "the scheduler", cfg.Status.SchedulerPort, cfg.Status.SchedulerPort != 0},
		{"etcd.peerPort", "etcd's peer port", int(peerPort(cfg)), s.RunsEtcd()},
		{"etcd.clientPort", "etcd", s.GatewayPort(), s.splitAPI && s.OwnsEtcd()},
	}
	optional = []listener{
		{"gpuExtender.port", "the GPU extender", cfg.GPUExtender.Port, s.Runs(gpuextender.Name)},
		{"tunnel.port", "the tunnel", s.TunnelPort(), s.RunsTunnel()},
	}
	return core, optional
}

// checkPorts refuses an optional component whose port the process uses for something else.
func checkPorts(s *Spec) error {
	var errs []error
	earlier, optional := s.listeners()
	for _, l := range optional {
		for _, other := range earlier {
			if l.used && other.used && l.port == other.port {
				errs = append(errs, fmt.Errorf("%s is %d, and so is %s; change one of them", l.setting, l.port, other.setting))
			}
		}
		earlier = append(earlier, l)
	}
	return errors.Join(errs...)
}

// UnitStatusPort is the default status port of a component's split unit. It is above the
// master's by the component's place in the catalog. Groups of controllers, which share a
// section with an earlier component, count last, so adding one moves no other component's port.
func (s *Spec) UnitStatusPort(name string) int {
	// etcd has the first place, which would give it the master's own port.
	const etcdOffset = 50
	if name == etcd.Name {
		return s.Config.StatusPort + etcdOffset
	}
	var ordered, groups []string
	for i, c := range s.Catalog {
		if c.Section != "" && i > 0 && c.Section == s.Catalog[i-1].Section {
			groups = append(groups, c.Name)
		} else {
			ordered = append(ordered, c.Name)
		}
	}
	return s.Config.StatusPort + slices.Index(append(ordered, groups...), name)
}

// masterPorts returns the TCP ports that the control plane needs on its hosts, each with
// what uses it. A host may also be a node, so node-loadbalancer gives these to no Service.
// The ports of optional components are included, so that turning one on breaks nothing.
func (s *Spec) masterPorts() map[int]string {
	cfg, ports := s.Config, map[int]string{}
	if s.HasKeys() {
		for _, c := range s.Catalog {
			ports[s.UnitStatusPort(c.Name)] = "the status port of a split unit"
		}
	}
	if _, port := cfg.SplitEndpoint(); cfg.Endpoint != "" && port != httpsPort {
		ports[port] = "the cluster's endpoint"
	}
	_, agentsPort, _ := net.SplitHostPort(cfg.Tunnel.Endpoint) // it may be empty
	if port, _ := strconv.Atoi(agentsPort); port != httpsPort {
		ports[port] = "the tunnel's endpoint"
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
	for _, l := range slices.Backward(slices.Concat(s.listeners())) {
		ports[l.port] = l.purpose
	}
	maps.DeleteFunc(ports, func(port int, _ string) bool { return port < 1 || port > math.MaxUint16 })
	return ports
}
