package plane

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/master/master/internal/etcd"
	"github.com/master/master/pkg/config"
)

// Addresses are where a process's API server is found.
type Addresses struct {
	// Local reaches the listeners from this host.
	Local netip.Addr
	// Advertised is how the cluster reaches this API server.
	Advertised netip.Addr
	// LocalURL is the API server's for this host, and EndpointURL for others.
	LocalURL    string
	EndpointURL string
	// Hosts are the names and addresses in the serving certificates.
	Hosts []string
}

func (p *Plane) resolveAddresses() {
	cfg, a := p.Config, &p.Addresses
	bind := netip.MustParseAddr(cfg.BindAddress).Unmap()
	a.Local, a.Advertised = bind, bind
	if bind.IsUnspecified() {
		// Go's wildcard listeners accept both families, and not every host has ::1.
		a.Local = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		a.Advertised = a.Local
	}
	if cfg.AdvertiseAddress != "" {
		a.Advertised = netip.MustParseAddr(cfg.AdvertiseAddress).Unmap()
	} else if bind.IsUnspecified() {
		if routed, err := utilnet.ResolveBindAddress(bind.AsSlice()); err == nil {
			a.Advertised = netip.MustParseAddr(routed.String())
		} else {
			p.Notices = append(p.Notices, "This host has no default route, so the API server advertises loopback; set --advertise-address for other hosts")
		}
	}
	host, port := a.Advertised.String(), cfg.SecurePort
	if cfg.Endpoint != "" {
		host, port = cfg.SplitEndpoint()
	}
	a.LocalURL, a.EndpointURL = httpsURL(a.Local.String(), cfg.SecurePort), httpsURL(host, port)
	if bind.IsLoopback() && !a.Advertised.IsLoopback() {
		p.Notices = append(p.Notices, fmt.Sprintf("The API server advertises %s and listens on loopback only; set --bind-address for other hosts to reach it", a.Advertised))
	}

	a.Hosts = slices.Concat(cfg.TLSSANs, []string{
		"localhost", "127.0.0.1", "::1", a.Local.String(), a.Advertised.String(), host,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc.cluster.local",
	})
	for _, services := range cfg.ServiceCIDRs {
		a.Hosts = append(a.Hosts, netip.MustParsePrefix(services).Masked().Addr().Next().String())
	}
	if name := hostname(); name != "" {
		a.Hosts = append(a.Hosts, name)
	}
}

func httpsURL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// hostname is empty when this host's name cannot go in a certificate.
func hostname() string {
	name, _ := os.Hostname()
	if name = strings.ToLower(name); len(validation.IsDNS1123Subdomain(name)) > 0 {
		return ""
	}
	return name
}

// IsLoopbackURL reports whether no other host could use an address.
func IsLoopbackURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}

// Peer is how other masters reach this one's etcd.
func (p *Plane) Peer() etcd.Peer {
	const standardPort, spread = 2380, 1000
	cfg := p.Config
	port := cfg.Etcd.PeerPort
	if port == 0 {
		// Masters on one host differ in their API port, and so in this.
		port = standardPort + ((cfg.SecurePort-config.Default().SecurePort)%spread+spread)%spread
	}
	return etcd.Peer{
		Listen:    netip.AddrPortFrom(netip.MustParseAddr(cfg.BindAddress).Unmap(), uint16(port)),
		Advertise: netip.AddrPortFrom(p.Advertised, uint16(port)),
		PKI:       p.PKI(),
	}
}

// AdvertisedURL is this master's own API server, for other hosts.
func (p *Plane) AdvertisedURL() string { return httpsURL(p.Advertised.String(), p.Config.SecurePort) }
