package adopt

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/pkg/config"
)

// These are upstream's defaults, which apply where a manifest has no flag.
const (
	stockBindAddress     = "0.0.0.0"
	stockServiceCIDR     = "10.0.0.0/24"
	stockControllersPort = "10257"
	stockSchedulerPort   = "10259"
)

// unusedPodCIDR stands in for the default if that overlaps the Services. It is reserved for benchmarks.
const unusedPodCIDR = "198.18.0.0/15"

// convertAddresses turns the cluster's addresses, ports and names into master's own settings.
func (p *Plan) convertAddresses() (err error) {
	cfg, api := p.config, p.pods.apiserver
	cfg.BindAddress = cmp.Or(p.takeSetting(api, "bind-address", "bindAddress"), stockBindAddress)
	cfg.AdvertiseAddress = p.takeSetting(api, "advertise-address", "advertiseAddress")
	cfg.ServiceCIDRs = commaList(cmp.Or(p.takeSetting(api, "service-cluster-ip-range", "serviceCIDRs"), stockServiceCIDR))
	if cfg.SecurePort, err = parsePort(api, cmp.Or(p.takeSetting(api, "secure-port", "securePort"), strconv.Itoa(cfg.SecurePort))); err != nil {
		return err
	}
	if cfg.Status.ControllersPort, err = p.convertServing(p.pods.controllers, stockControllersPort, "status.controllersPort"); err != nil {
		return err
	}
	if cfg.Status.SchedulerPort, err = p.convertServing(p.pods.scheduler, stockSchedulerPort, "status.schedulerPort"); err != nil {
		return err
	}
	p.convertPodRanges()
	p.convertEndpoint()
	p.convertNames()
	return nil
}

// convertDatastore makes the settings that depend on where the data is.
func (p *Plan) convertDatastore() error {
	p.convertKubeletTrust()
	if p.source == nil {
		p.convertExternalEtcd()
		return nil
	}
	return p.convertLocalEtcd()
}

// takeSetting returns the value of a flag that a field replaces, or "" if it is not set.
func (p *Plan) takeSetting(pod *staticPod, flag, field string) string {
	arg, found := pod.args.Last(flag)
	if found {
		p.config.SetOrigin(field, arg.Origin)
	}
	pod.args = pod.args.Without(flag)
	return arg.Value
}

func commaList(text string) []string { return strings.Split(strings.ReplaceAll(text, " ", ""), ",") }

func parsePort(pod *staticPod, text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0, fmt.Errorf("%s: %q is not a port", pod.file, text)
	}
	return int(port), nil
}

// convertServing returns the port of a program's health and metrics if other hosts could reach it, and otherwise zero.
func (p *Plan) convertServing(pod *staticPod, defaultPort, field string) (port int, err error) {
	if !isLoopback(pod.value("bind-address")) {
		port, err = parsePort(pod, cmp.Or(p.takeSetting(pod, "secure-port", field), defaultPort))
	}
	p.leaveOut(pod, "master serves this component's health and metrics; see "+field, "bind-address", "secure-port",
		"authentication-kubeconfig", "authorization-kubeconfig", "client-ca-file", "requestheader-client-ca-file")
	p.leaveOut(pod, "master issues each component its own credentials", "kubeconfig")
	return port, err
}

// convertPodRanges keeps master from giving nodes ranges where the pod network does that itself.
func (p *Plan) convertPodRanges() {
	cfg, controllers := p.config, p.pods.controllers
	if ranges := p.takeSetting(controllers, "cluster-cidr", "podCIDRs"); ranges != "" {
		cfg.PodCIDRs = commaList(ranges)
	} else if slices.ContainsFunc(cfg.ServiceCIDRs, func(text string) bool {
		services, _ := netip.ParsePrefix(text) // validation reports a malformed range
		return services.Overlaps(netip.MustParsePrefix(cfg.PodCIDRs[0]))
	}) {
		cfg.PodCIDRs = []string{unusedPodCIDR}
	}
	if controllers.value("allocate-node-cidrs") == "" {
		controllers.set("allocate-node-cidrs", "false")
	}
}

// convertEndpoint finds kubeadm's controlPlaneEndpoint, which is in no manifest, in the administrator's kubeconfig.
func (p *Plan) convertEndpoint() {
	cfg := p.config
	for _, name := range []string{"admin.conf", "super-admin.conf"} {
		file := filepath.Join(p.KubeadmDir, name)
		admin, err := clientconfig.LoadKubeconfig(file)
		if err != nil {
			continue
		}
		server := parseURL(admin.Host)
		if endpoint := net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")); endpoint != net.JoinHostPort(cfg.AdvertiseAddress, strconv.Itoa(cfg.SecurePort)) {
			cfg.Endpoint = endpoint
			cfg.SetOrigin("endpoint", file)
		}
		return
	}
	p.note("%s cannot be read. If the cluster has a controlPlaneEndpoint, set it as endpoint in %s.", filepath.Join(p.KubeadmDir, "admin.conf"), p.Output)
}

// convertNames keeps every name of the API server's certificate, and finds the cluster's domain among them.
func (p *Plan) convertNames() {
	const inDomain = "kubernetes.default.svc."
	cfg, cert := p.config, p.keys.serving
	var domains []string
	names := slices.Clone(cert.DNSNames)
	for _, name := range names {
		if domain, found := strings.CutPrefix(name, inDomain); found {
			domains = append(domains, domain)
		}
	}
	// A certificate may have several such names. Unless it is overridden, the issuer has the right one.
	if issued := strings.TrimPrefix(p.pods.apiserver.value("service-account-issuer"), "https://"+inDomain); slices.Contains(domains, issued) {
		cfg.ClusterDomain = issued
	} else if len(domains) > 0 {
		cfg.ClusterDomain = domains[0]
	}
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	implied := []string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", inDomain + cfg.ClusterDomain, cfg.AdvertiseAddress}
	if services, err := netip.ParsePrefix(cfg.ServiceCIDRs[0]); err == nil {
		implied = append(implied, services.Masked().Addr().Next().String())
	}
	cfg.TLSSANs = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(implied, name) })
}

func (p *Plan) convertExternalEtcd() {
	etcd, api := &p.config.Etcd, p.pods.apiserver
	etcd.Servers = api.list("etcd-servers")
	p.takeSetting(api, "etcd-servers", "etcd.servers")
	etcd.CAFile = config.Path(p.takeSetting(api, "etcd-cafile", "etcd.caFile"))
	etcd.CertFile = config.Path(p.takeSetting(api, "etcd-certfile", "etcd.certFile"))
	etcd.KeyFile = config.Path(p.takeSetting(api, "etcd-keyfile", "etcd.keyFile"))
	if p.keys.encryption == nil {
		// kubeadm's API servers share this etcd, now or after going back, and would lack master's key.
		api.set("encryption-provider-config", "")
	}
}

func (p *Plan) convertLocalEtcd() (err error) {
	const reason = "the API server reaches the embedded etcd through a socket, and etcd has no client port"
	p.leaveOut(p.pods.apiserver, reason, apiserver.EtcdClientFlags...)
	etcd := p.pods.etcd
	if etcd == nil {
		return nil
	}
	p.leaveOut(etcd, reason, "listen-client-urls", "listen-client-http-urls", "advertise-client-urls", "cert-file", "key-file", "trusted-ca-file",
		"client-cert-auth", "client-cert-file", "client-key-file", "client-crl-file", "auto-tls")
	if strings.Contains(etcd.value("listen-metrics-urls"), "https:") {
		p.leaveOut(etcd, "the status port serves etcd's metrics over HTTPS", "listen-metrics-urls")
	}
	if peers := etcd.list("listen-peer-urls"); len(peers) > 0 {
		p.takeSetting(etcd, "listen-peer-urls", "etcd.peerPort")
		p.config.Etcd.PeerPort, err = parsePort(etcd, parseURL(peers[0]).Port())
	}
	p.leaveOut(etcd, "master keeps etcd's data in its data directory", "data-dir", "wal-dir")
	for _, arg := range etcd.args {
		if arg.Name == "name" || strings.HasPrefix(arg.Name, "initial-cluster") || strings.Contains(arg.Name, "peer-") {
			p.leaveOut(etcd, "master manages the members of its etcd", arg.Name)
		}
	}
	return err
}
