// Package noproxy keeps HTTP_PROXY and HTTPS_PROXY out of the cluster's own traffic.
//
// Upstream builds its transports to kubelets, aggregated APIs and etcd peers with no way
// to set their proxy function. They follow NO_PROXY, which Go reads once in a process,
// before the addresses of later nodes and masters are known. They do always call an IP
// address, though. So a process exempts every IP address, except those that are known
// to be outside the cluster.
package noproxy

import (
	"cmp"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/net/http/httpproxy"
	"k8s.io/client-go/rest"
)

// variable is the spelling that Go and Kubernetes prefer.
const variable = "NO_PROXY"

// Cluster says what is known of a cluster when a process starts.
type Cluster struct {
	// Inside holds its names, addresses and ranges, in the syntax of NO_PROXY.
	Inside []string
	// Outside holds the addresses of other servers that it calls. Inside takes precedence.
	Outside []netip.Addr
}

// exemption records what Exempt found and was told.
type exemption struct {
	// original is the user's own NO_PROXY.
	original string
	// forURL applies the user's settings and Cluster.Inside.
	forURL func(*url.URL) (*url.URL, error)
}

var inForce atomic.Pointer[exemption]

// Exempt adds the cluster to this process's NO_PROXY, if a proxy is set. It must be called
// before the process's first HTTP request.
func Exempt(cluster Cluster) (undo func()) {
	settings, original := httpproxy.FromEnvironment(), os.Getenv(variable)
	if settings.HTTPProxy == "" && settings.HTTPSProxy == "" {
		return func() {}
	}
	settings.NoProxy = List(cluster.Inside...)
	inForce.Store(&exemption{original, settings.ProxyFunc()})
	Add(slices.Concat(cluster.Inside, rangesWithout(cluster.Outside))...)
	return func() {
		inForce.Store(nil)
		_ = os.Setenv(variable, original) // it came from the environment, so it is valid
	}
}

// List returns the value of NO_PROXY with the entries added.
func List(entries ...string) string {
	return strings.Join(slices.DeleteFunc(append([]string{httpproxy.FromEnvironment().NoProxy}, entries...), func(entry string) bool { return entry == "" }), ",")
}

// Add adds entries to the NO_PROXY of this process and of the programs that it starts.
func Add(entries ...string) {
	_ = os.Setenv(variable, List(entries...)) // only a NUL is refused, which no host name has
}

// Entry returns the entry of NO_PROXY for a server's URL. It has the port, because a
// name alone would exempt all its subdomains too.
func Entry(server string) string {
	parsed, err := url.Parse(server)
	switch {
	case err != nil || parsed.Host == "":
		return ""
	case parsed.Port() != "":
		return parsed.Host
	}
	return parsed.Host + ":" + cmp.Or(map[string]string{"http": "80"}[parsed.Scheme], "443")
}

// UserEnviron returns the environment without what Exempt has added, for a user's command.
func UserEnviron() []string {
	current := inForce.Load()
	if current == nil {
		return os.Environ()
	}
	environ := slices.DeleteFunc(os.Environ(), func(setting string) bool { return strings.HasPrefix(setting, variable+"=") })
	if current.original != "" {
		environ = append(environ, variable+"="+current.original)
	}
	return environ
}

// Direct makes a client of this cluster ignore the environment's proxy. It leaves a
// kubeconfig's proxy-url in force.
func Direct(client *rest.Config) {
	server, _, err := rest.DefaultServerUrlFor(client)
	if err != nil || client.Proxy != nil {
		return
	}
	// A proxy function is set only if it is needed, since clients that have one share no connections.
	if proxy, _ := httpproxy.FromEnvironment().ProxyFunc()(server); proxy != nil {
		client.Proxy = http.ProxyURL(nil)
	}
}

// Outside makes a client use the environment's proxy for an HTTPS server that Exempt has
// exempted only for having an IP address. It leaves a kubeconfig's proxy-url in force.
func Outside(client *rest.Config, hostPort string) {
	if current := inForce.Load(); current != nil && client.Proxy == nil {
		if proxy, _ := current.forURL(&url.URL{Scheme: "https", Host: hostPort}); proxy != nil {
			client.Proxy = http.ProxyURL(proxy)
		}
	}
}
