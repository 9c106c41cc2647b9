package apiserver

import (
	"slices"
	"strconv"
	"strings"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datastore"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

// kubeletClient is the user as which the API server calls kubelets.
const kubeletClient = "system:master:kubelet-client"

const frontProxyClient = "front-proxy-client"

// EtcdClientFlags are the flags that say how to reach etcd.
var EtcdClientFlags = []string{"etcd-servers", "etcd-cafile", "etcd-certfile", "etcd-keyfile"}

// Leaf names with a dot cannot collide with a component's.
const (
	kubeletClientLeaf = "apiserver.kubelet-client"
	frontProxyLeaf    = "apiserver.front-proxy-client"
)

// certificates describes the API server's certificates.
func certificates(hosts []string) []pki.Leaf {
	return []pki.Leaf{
		{Name: Name, Authority: pki.ServingCA, User: "kube-apiserver", Hosts: hosts},
		// kubeadm gives a kubelet one CA, for the API server both as a server and as a client.
		{Name: kubeletClientLeaf, Authority: pki.ClientCA, CrossSigner: pki.ServingCA, User: kubeletClient},
		{Name: frontProxyLeaf, Authority: pki.FrontProxyCA, User: frontProxyClient},
	}
}

// flags returns the API server's final flags.
func (s *instance) flags() config.Args {
	store := s.pki
	defaults := flags.Defaults(
		"tls-cert-file", store.LeafFile(Name),
		"tls-private-key-file", store.LeafFile(Name),
		"client-ca-file", store.CACert(pki.ClientCA),
		"authorization-mode", "Node,RBAC",
		"enable-admission-plugins", "NodeRestriction",
		"enable-bootstrap-token-auth", "true",
		"allow-privileged", "true",
		"encryption-provider-config", store.EncryptionConfig(),
		"service-account-key-file", store.ServiceAccountKey(),
		"service-account-signing-key-file", store.ServiceAccountKey(),
		"kubelet-certificate-authority", store.CACert(pki.KubeletServingCA),
		"kubelet-client-certificate", store.LeafFile(kubeletClientLeaf),
		"kubelet-client-key", store.LeafFile(kubeletClientLeaf),
		"kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname",
		"proxy-client-cert-file", store.LeafFile(frontProxyLeaf),
		"proxy-client-key-file", store.LeafFile(frontProxyLeaf),
		"requestheader-client-ca-file", store.CACert(pki.FrontProxyCA),
		"requestheader-allowed-names", frontProxyClient,
		"requestheader-username-headers", "X-Remote-User",
		"requestheader-group-headers", "X-Remote-Group",
		"requestheader-extra-headers-prefix", "X-Remote-Extra-",
		"profiling", "false",
		// Without it, an open watch holds up a shutdown for a minute. Upstream spreads the ends
		// of the watches over this time, for which callers wait during a restart.
		"shutdown-watch-termination-grace-period", "200ms",
	)
	// The issuer is a name, so that tokens stay valid when the address changes. The first one
	// signs, and the second keeps the tokens valid that were made under the default domain.
	for _, domain := range slices.Compact([]string{s.ClusterDomain, config.Default().ClusterDomain}) {
		defaults = append(defaults, flags.Defaults("service-account-issuer", "https://kubernetes.default.svc."+domain)...)
	}
	if s.Advertised.IsLoopback() {
		// Endpoints refuse a loopback address.
		defaults = append(defaults, flags.Defaults("endpoint-reconciler-type", "none")...)
	}
	defaults = defaults.Without(s.displacedDefaults()...)

	// A user's admission plugins and service account keys add to the defaults instead of
	// replacing them.
	kept := defaults.Only("enable-admission-plugins", "service-account-key-file")
	return defaults.Override(s.settings()).Override(slices.Concat(keptBeside(kept, s.Args), s.Args))
}

// settings returns the flags that master's own settings imply. They are computed
// on each use, because etcd's address may depend on its directory existing.
func (s *instance) settings() config.Args {
	settings := config.Args{
		s.Origins.Arg("bind-address", s.BindAddress, "bindAddress"),
		s.Origins.Arg("secure-port", strconv.Itoa(s.SecurePort), "securePort"),
		s.Origins.Arg("advertise-address", s.Advertised.String(), "advertiseAddress"),
		s.Origins.Arg("service-cluster-ip-range", strings.Join(s.ServiceCIDRs, ","), "serviceCIDRs"),
	}
	if s.usesEmbeddedEtcd() {
		socket, err := s.Dir.SocketAddress(datastore.SocketName)
		if err != nil {
			socket = s.Dir.SocketPath(datastore.SocketName) // only for display, since etcd fails with the same error
		}
		return append(settings, flags.Defaults("etcd-servers", "unix://"+socket)...)
	}
	return append(settings, slices.DeleteFunc(config.Args{
		s.Origins.Arg("etcd-servers", strings.Join(s.Etcd.Servers, ","), "etcd.servers"),
		s.Origins.Arg("etcd-cafile", string(s.Etcd.CAFile), "etcd.caFile"),
		s.Origins.Arg("etcd-certfile", string(s.Etcd.CertFile), "etcd.certFile"),
		s.Origins.Arg("etcd-keyfile", string(s.Etcd.KeyFile), "etcd.keyFile"),
	}, func(arg config.Arg) bool { return arg.Value == "" })...)
}

// keptBeside returns the defaults whose flag the user has also set.
func keptBeside(defaults, user config.Args) config.Args {
	return slices.DeleteFunc(defaults, func(arg config.Arg) bool { return len(user.Only(arg.Name)) == 0 })
}

// displacedDefaults names the default flags that upstream rejects in combination with
// the user's flags.
func (s *instance) displacedDefaults() []string {
	var names []string
	for _, arg := range s.Args {
		switch arg.Name {
		case "authorization-config":
			names = append(names, "authorization-mode")
		case "service-account-signing-endpoint":
			names = append(names, "service-account-key-file", "service-account-signing-key-file")
		case "disable-admission-plugins":
			if slices.Contains(strings.Split(arg.Value, ","), "NodeRestriction") {
				names = append(names, "enable-admission-plugins")
			}
		}
	}
	return names
}
