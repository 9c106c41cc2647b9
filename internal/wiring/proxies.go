package wiring

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/master/master/internal/files/userfile"
	"github.com/master/master/internal/kube/clientconfig"
	"github.com/master/master/internal/kube/noproxy"
)

var serverURL = regexp.MustCompile(`https?://(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(:\d+)?`)

// outsideServerFiles are the API server's flags whose files name OIDC issuers and webhooks.
var outsideServerFiles = []string{
	"authentication-config", "authentication-token-webhook-config-file", "authorization-webhook-config-file", "audit-webhook-config-file",
}

// Destinations says which of the servers that the process calls belong to the cluster.
func (s *Spec) Destinations() noproxy.Cluster {
	cfg, args := s.Config, s.Config.APIServer.Args
	servers := append([]string{s.EndpointURL}, cfg.Etcd.Servers...)
	inside := slices.Concat([]string{".svc", s.Local.String(), s.Advertised.String()}, cfg.ServiceCIDRs, cfg.PodCIDRs)
	for _, host := range s.Hosts {
		if domain, found := strings.CutPrefix(host, "kubernetes.default.svc."); found {
			inside = append(inside, ".svc."+domain)
		}
		servers = append(servers, HTTPSURL(host, cfg.SecurePort))
	}
	for _, arg := range args.Only("etcd-servers", "etcd-servers-overrides") {
		servers = append(servers, serverURL.FindAllString(arg.Value, -1)...)
	}
	if cfg.Kubeconfig != "" {
		// Whatever uses the kubeconfig reports its mistakes.
		if client, err := clientconfig.LoadKubeconfig(string(cfg.Kubeconfig)); err == nil {
			servers = append(servers, client.Host)
		}
	}
	cluster := noproxy.Cluster{Inside: inside}
	for _, server := range servers {
		cluster.Inside = append(cluster.Inside, noproxy.Entry(server))
	}

	issuer, _ := args.Last("oidc-issuer-url")
	cluster.Outside = addressesIn(issuer.Value)
	for _, arg := range args.Only(outsideServerFiles...) {
		text, _ := userfile.ReadInput(arg.Value) // the API server reports a file that it cannot read
		cluster.Outside = append(cluster.Outside, addressesIn(string(text))...)
	}
	return cluster
}

// addressesIn returns the hosts of the URLs in text that are IP addresses.
func addressesIn(text string) (addresses []netip.Addr) {
	const limit = 32 // Each address adds up to 128 ranges to NO_PROXY, whose size the kernel limits.
	for _, match := range serverURL.FindAllStringSubmatch(text, -1) {
		if address, err := netip.ParseAddr(strings.Trim(match[1], "[]")); err == nil && len(addresses) < limit {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}
