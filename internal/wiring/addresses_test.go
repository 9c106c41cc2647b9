package wiring

import (
	"slices"
	"testing"
)

func TestURLs(t *testing.T) {
	const loopback, host = "https://127.0.0.1:6443", "https://192.0.2.1:6443"
	for _, c := range []struct{ name, settings, local, advertised, endpoint string }{
		{"the defaults", "", loopback, loopback, loopback},
		{"one address", "bindAddress: 192.0.2.1", host, host, host},
		{"an IPv4 address in IPv6 form", `bindAddress: "::ffff:192.0.2.1"`, host, host, host},
		{"an IPv6 address", `bindAddress: "::1"`, "https://[::1]:6443", "https://[::1]:6443", "https://[::1]:6443"},
		{"the IPv4 wildcard", "bindAddress: 0.0.0.0\nadvertiseAddress: 192.0.2.1", loopback, host, host},
		{"the IPv6 wildcard", "bindAddress: '::'\nadvertiseAddress: 192.0.2.1", loopback, host, host},
		{"an endpoint takes the API port", "endpoint: lb.example", loopback, loopback, "https://lb.example:6443"},
		{"an endpoint with a port", "endpoint: lb.example:443", loopback, loopback, "https://lb.example:443"},
		{"an IPv6 endpoint", `endpoint: "[2001:db8::1]"`, loopback, loopback, "https://[2001:db8::1]:6443"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := resolve(t, load(t, c.settings))
			if got, want := [3]string{s.LocalURL, s.AdvertisedURL, s.EndpointURL}, [3]string{c.local, c.advertised, c.endpoint}; got != want {
				t.Errorf("the local, advertised and endpoint URLs are %q, want %q", got, want)
			}
		})
	}
}

func TestPeerAddress(t *testing.T) {
	for _, c := range []struct{ name, settings, listen, advertise string }{
		{"the defaults", "", "127.0.0.1:2380", "127.0.0.1:2380"},
		{"a wildcard", "bindAddress: 0.0.0.0\nadvertiseAddress: 192.0.2.1", "0.0.0.0:2380", "192.0.2.1:2380"},
		{"the port follows a higher API port", "securePort: 6444", "127.0.0.1:2381", "127.0.0.1:2381"},
		{"the port wraps around for a lower API port", "securePort: 6442", "127.0.0.1:3379", "127.0.0.1:3379"},
		{"a given port", "securePort: 6444\netcd: {peerPort: 9000}", "127.0.0.1:9000", "127.0.0.1:9000"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := resolve(t, load(t, c.settings)).Peer; got.Listen.String() != c.listen || got.Advertise.String() != c.advertise {
				t.Errorf("etcd listens at %s and advertises %s, want %s and %s", got.Listen, got.Advertise, c.listen, c.advertise)
			}
		})
	}
}

func TestCertificateHosts(t *testing.T) {
	for _, c := range []struct {
		name, settings string
		want           []string
	}{
		{"the defaults", "", []string{"localhost", "127.0.0.1", "::1", "kubernetes.default.svc", "10.96.0.1"}},
		{"both addresses", "bindAddress: 192.0.2.1\nadvertiseAddress: 192.0.2.2", []string{"192.0.2.1", "192.0.2.2"}},
		{"the endpoint without its port", "endpoint: lb.example:443", []string{"lb.example"}},
		{"further names", "tlsSANs: ['*.example', 192.0.2.9]", []string{"*.example", "192.0.2.9"}},
		{"the first address of each service range", "serviceCIDRs: [10.0.0.77/24, 'fd00::/108']", []string{"10.0.0.1", "fd00::1"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			hosts := find(t, resolve(t, load(t, c.settings)), "apiserver").Certificates[0].Hosts
			for _, want := range c.want {
				if !slices.Contains(hosts, want) {
					t.Errorf("the serving certificate is for %q, which lacks %q", hosts, want)
				}
			}
		})
	}
}

func TestIsLoopbackURL(t *testing.T) {
	for address, want := range map[string]bool{
		"https://localhost:6443": true, "https://127.0.0.2": true, "https://[::1]:6443": true,
		"https://192.0.2.1:6443": false, "https://localhost.example": false, "://": false,
	} {
		t.Run(address, func(t *testing.T) {
			if got := IsLoopbackURL(address); got != want {
				t.Errorf("IsLoopbackURL() = %t, want %t", got, want)
			}
		})
	}
}
