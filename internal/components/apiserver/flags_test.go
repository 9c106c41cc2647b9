package apiserver

import (
	"net/netip"
	"slices"
	"testing"

	"github.com/master/master/internal/pki"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

func TestFlags(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	ourKey := pki.Store(dir.PKI()).ServiceAccountKey()
	args := func(pairs ...string) func(*Options) { return func(o *Options) { o.Args = flags.Defaults(pairs...) } }
	// values holds every value of some flags. Nil means that the flag is absent.
	type values map[string][]string
	for _, c := range []struct {
		name string
		edit func(*Options)
		want values
	}{
		{"the defaults", args(), values{
			"authorization-mode": {"Node,RBAC"}, "enable-admission-plugins": {"NodeRestriction"}, "service-account-key-file": {ourKey},
			"profiling": {"false"}, "endpoint-reconciler-type": nil, "etcd-cafile": nil,
		}},
		{"master's own settings", args(), values{
			"bind-address": {"0.0.0.0"}, "secure-port": {"7443"}, "advertise-address": {"192.0.2.1"}, "service-cluster-ip-range": {"10.96.0.0/12,fd00::/108"},
		}},
		{"a list flag replaces the default", args("authorization-mode", "RBAC"), values{"authorization-mode": {"RBAC"}}},
		{"a repeated flag keeps its order", args("service-account-issuer", "b", "service-account-issuer", "a"), values{"service-account-issuer": {"b", "a"}}},
		{"an admission plugin is added to ours", args("enable-admission-plugins", "AlwaysPullImages"), values{
			"enable-admission-plugins": {"NodeRestriction", "AlwaysPullImages"}, "service-account-key-file": {ourKey},
		}},
		{"a service account key is added to ours", args("service-account-key-file", "/old.pub"), values{"service-account-key-file": {ourKey, "/old.pub"}}},
		{"disabling another plugin keeps ours", args("disable-admission-plugins", "PodSecurity"), values{"enable-admission-plugins": {"NodeRestriction"}}},
		{"disabling our plugin displaces it", args("disable-admission-plugins", "PodSecurity,NodeRestriction"), values{"enable-admission-plugins": nil}},
		{
			"a displaced plugin does not return beside an added one",
			args("disable-admission-plugins", "NodeRestriction", "enable-admission-plugins", "AlwaysPullImages"),
			values{"enable-admission-plugins": {"AlwaysPullImages"}},
		},
		{"an authorization file displaces the mode", args("authorization-config", "/authz.yaml"), values{"authorization-mode": nil}},
		{"an external signer displaces both keys", args("service-account-signing-endpoint", "@signer"), values{
			"service-account-key-file": nil, "service-account-signing-key-file": nil,
		}},
		{"loopback is not published as an endpoint", func(o *Options) { o.Advertised = netip.IPv6Loopback() }, values{"endpoint-reconciler-type": {"none"}}},
		{
			"an external etcd gets only the files that are set",
			func(o *Options) { o.Etcd = config.Etcd{Servers: []string{"https://a", "https://b"}, CAFile: "/ca.crt"} },
			values{"etcd-servers": {"https://a,https://b"}, "etcd-cafile": {"/ca.crt"}, "etcd-certfile": nil, "etcd-keyfile": nil},
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := Options{
				Dir: dir, BindAddress: "0.0.0.0", SecurePort: 7443, Advertised: netip.MustParseAddr("192.0.2.1"),
				ServiceCIDRs: []string{"10.96.0.0/12", "fd00::/108"}, ClusterDomain: "cluster.local",
			}
			c.edit(&o)
			plan, err := New(o).Configure()
			if err != nil {
				t.Fatal(err)
			}
			for flag, want := range c.want {
				var got []string
				for _, arg := range plan.Settings.Only(flag) {
					got = append(got, arg.Value)
				}
				if !slices.Equal(got, want) {
					t.Errorf("--%s is %q, want %q", flag, got, want)
				}
			}
		})
	}
}
