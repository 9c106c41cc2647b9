package config

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/master/master/internal/files/abridge"
	"github.com/master/master/internal/telemetry/redact/userinfo"
)

const (
	// From level 8 client-go logs request and response bodies, Secrets included.
	maxVerbosity = 7
)

// Validate reports every mistake in master's own settings. It leaves a
// component's args and files to that component.
func (c *Config) Validate() error {
	v := &validator{cfg: c}
	v.addresses()
	v.networks()
	v.maintenance()
	v.externalEtcd()
	v.controllers()
	v.statusFiles()
	v.stockPorts()
	v.addons()
	v.nodeLoadBalancer()
	v.readiness()
	v.scheduling()
	v.tunnel()
	v.process()
	v.check(c.LeaderElection.ResourceName == "", "leaderElection.resourceName",
		"components cannot share a Lease; set the name under one component")
	return abridge.Join(v.errs)
}

type validator struct {
	cfg  *Config
	errs []error
}

func (v *validator) check(ok bool, field, problem string) {
	if !ok {
		v.errs = append(v.errs, fmt.Errorf("%s: %s: %s", v.cfg.Origin(field), field, userinfo.Hide(problem)))
	}
}

func (v *validator) addresses() {
	c := v.cfg
	_, ok := parseIP(c.BindAddress)
	v.check(ok, "bindAddress", fmt.Sprintf("want an IP address, such as 127.0.0.1 or 0.0.0.0, not %q", c.BindAddress))
	if c.AdvertiseAddress != "" {
		ip, ok := parseIP(c.AdvertiseAddress)
		v.check(ok && !ip.IsUnspecified(), "advertiseAddress", fmt.Sprintf("want one IP address of this host, not %q", c.AdvertiseAddress))
	}
	v.check(isPort(c.SecurePort), "securePort", fmt.Sprintf("want a port from 1 to 65535, not %d", c.SecurePort))
	v.check(isPort(c.StatusPort), "statusPort", fmt.Sprintf("want a port from 1 to 65535, not %d", c.StatusPort))
	if c.Origin("statusPort") == OriginDefault {
		v.check(c.SecurePort != c.StatusPort, "securePort", "is the same as statusPort; change one of them")
	} else {
		v.check(c.SecurePort != c.StatusPort, "statusPort", "is the same as securePort; change one of them")
	}
	if c.Endpoint != "" {
		host, port := c.SplitEndpoint()
		v.check(isHost(host) && isPort(port), "endpoint", fmt.Sprintf("want HOST or HOST:PORT with no scheme, not %q", c.Endpoint))
	}
	for _, name := range c.TLSSANs {
		v.check(isHost(strings.TrimPrefix(name, "*.")), "tlsSANs", fmt.Sprintf("%q is neither a DNS name nor an IP address", name))
	}
}

// SplitEndpoint returns the host and port of Endpoint. The port defaults to
// SecurePort, and is 0 when it is not a number.
func (c *Config) SplitEndpoint() (host string, port int) {
	host, portText, err := net.SplitHostPort(c.Endpoint)
	if err != nil {
		return strings.Trim(c.Endpoint, "[]"), c.SecurePort
	}
	port, _ = strconv.Atoi(portText)
	return host, port
}

func (v *validator) networks() {
	services := v.ranges("serviceCIDRs", v.cfg.ServiceCIDRs)
	for _, pods := range v.ranges("podCIDRs", v.cfg.PodCIDRs) {
		v.check(!slices.ContainsFunc(services, pods.Overlaps), "podCIDRs",
			fmt.Sprintf("%s overlaps serviceCIDRs %v; choose separate ranges", pods, services))
	}
	// The API server's certificate has this name, so all of it must fit.
	_, isIP := parseIP(v.cfg.ClusterDomain)
	v.check(!isIP && len(validation.IsDNS1123Subdomain("kubernetes.default.svc."+v.cfg.ClusterDomain)) == 0, "clusterDomain",
		fmt.Sprintf("want a DNS name in lower case with no dot at either end, such as cluster.local, not %q", v.cfg.ClusterDomain))
}

func (v *validator) ranges(field string, texts []string) []netip.Prefix {
	var prefixes []netip.Prefix
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		v.check(err == nil, field, fmt.Sprintf("want a range such as 10.96.0.0/12, not %q", text))
		if err != nil {
			return nil
		}
		prefixes = append(prefixes, prefix)
	}
	dualStack := len(prefixes) == 2 && prefixes[0].Addr().Is4() != prefixes[1].Addr().Is4()
	v.check(len(prefixes) == 1 || dualStack, field, "want one range, or one IPv4 and one IPv6 range")
	return prefixes
}

func (v *validator) process() {
	logging, retry := v.cfg.Logging, v.cfg.Supervisor
	v.check(logging.Format == "text" || logging.Format == "json", "logging.format", fmt.Sprintf("want text or json, not %q", logging.Format))
	v.check(logging.Verbosity >= 0 && logging.Verbosity <= maxVerbosity, "logging.verbosity",
		fmt.Sprintf("want 0 to %d; higher levels would log the contents of Secrets", maxVerbosity))
	v.check(retry.InitialBackoff > 0, "supervisor.initialBackoff", "must be above zero")
	v.check(retry.MaxBackoff >= retry.InitialBackoff, "supervisor.maxBackoff", "must be at least supervisor.initialBackoff")
	v.check(retry.StartTimeout > 0, "supervisor.startTimeout", "must be above zero")
	v.check(retry.UnhealthyTimeout > 0, "supervisor.unhealthyTimeout", "must be above zero")
}

func parseIP(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && ip.Zone() == ""
}

func isPort(port int) bool { return len(validation.IsValidPortNum(port)) == 0 }

func isHost(host string) bool {
	_, isIP := parseIP(host)
	return isIP || len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
}
