package wiring

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strconv"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/pkg/config"
)

// Addresses are the addresses at which a process is reached.
type Addresses struct {
	// Local reaches the process's listeners from this host.
	Local netip.Addr
	// Advertised is the address at which the cluster reaches the process.
	Advertised netip.Addr
	// LocalURL reaches its API server from this host, and AdvertisedURL from others.
	LocalURL, AdvertisedURL string
	// EndpointURL is the cluster's address for other hosts. It may stand for several masters.
	EndpointURL string
	// Hosts are the names and addresses in the serving certificates.
	Hosts []string
	// Peer is how other masters reach its etcd.
	Peer membership.Peer
}

// resolveAddresses computes the addresses. cfg must have been validated.
func resolveAddresses(cfg *config.Config) Addresses {
	bind := netip.MustParseAddr(cfg.BindAddress).Unmap()
	a := Addresses{Local: bind, Advertised: bind}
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
		}
	}

	host, port := a.Advertised.String(), cfg.SecurePort
	if cfg.Endpoint != "" {
		host, port = cfg.SplitEndpoint()
	}
	a.LocalURL, a.AdvertisedURL = HTTPSURL(a.Local.String(), cfg.SecurePort), HTTPSURL(a.Advertised.String(), cfg.SecurePort)
	a.EndpointURL = HTTPSURL(host, port)
	a.Peer = membership.Peer{Listen: netip.AddrPortFrom(bind, peerPort(cfg)), Advertise: netip.AddrPortFrom(a.Advertised, peerPort(cfg))}

	a.Hosts = slices.Concat(cfg.TLSSANs, []string{
		"localhost", "127.0.0.1", "::1", a.Local.String(), a.Advertised.String(), host,
		"kubernetes", "kubernetes.default", "kubernetes.default.svc",
		// The default domain stays valid, for pods that started before it was changed.
		"kubernetes.default.svc." + cfg.ClusterDomain, "kubernetes.default.svc." + config.Default().ClusterDomain,
	})
	for _, services := range cfg.ServiceCIDRs {
		a.Hosts = append(a.Hosts, netip.MustParsePrefix(services).Masked().Addr().Next().String())
	}
	if name := pki.Hostname(); name != "" {
		a.Hosts = append(a.Hosts, name)
	}
	return a
}

// peerPort returns etcd's peer port. The default is derived from the API port, so that
// masters on one host get different ports.
func peerPort(cfg *config.Config) uint16 {
	const standardPort, spread = 2380, 1000
	return uint16(cmp.Or(cfg.Etcd.PeerPort, standardPort+((cfg.SecurePort-config.Default().SecurePort)%spread+spread)%spread))
}

// HTTPSURL returns the URL of a port on a host.
func HTTPSURL(host string, port int) string {
	return "https://" + net.JoinHostPort(host, strconv.Itoa(port))
}

// IsLoopbackURL reports whether no other host could use an address.
func IsLoopbackURL(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && (parsed.Hostname() == "localhost" || net.ParseIP(parsed.Hostname()).IsLoopback())
}
