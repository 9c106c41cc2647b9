package membership

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/upstream/flags"
	"github.com/master/master/pkg/config"
)

func TestSharedSettings(t *testing.T) {
	type master struct {
		*config.Config
		endpointURL string
		globals     config.Args
		lease       cache.ObjectName
	}
	type edit func(*master)
	settings := func(change edit) map[string]string {
		m := master{Config: config.Default(), endpointURL: "https://192.0.2.1:6443", lease: cache.NewObjectName("kube-system", "kube-scheduler")}
		if change != nil {
			change(&m)
		}
		return SharedSettings(m.Config, m.endpointURL, m.globals, map[string]cache.ObjectName{"scheduler": m.lease})
	}
	api := func(pairs ...string) edit { return func(m *master) { m.APIServer.Args = flags.Defaults(pairs...) } }
	etcd := func(pairs ...string) edit { return func(m *master) { m.Etcd.Args = flags.Defaults(pairs...) } }
	globals := func(pairs ...string) edit { return func(m *master) { m.globals = flags.Defaults(pairs...) } }
	endpoint := func(given, url string) edit { return func(m *master) { m.Endpoint, m.endpointURL = given, url } }
	encryption := func(content string) edit {
		path := filepath.Join(t.TempDir(), "encryption.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return api("encryption-provider-config", path)
	}

	for _, c := range []struct {
		name string
		a, b edit
		// want is the one setting that differs, if any does.
		want string
	}{
		{"each master's own address", nil, endpoint("", "https://192.0.2.2:6443"), ""},
		{"two spellings of an endpoint", endpoint("LB", "https://LB:6443"), endpoint("lb:6443", "https://lb:6443"), ""},
		{"an endpoint on one side", nil, endpoint("lb", "https://lb:6443"), "endpoint"},
		{"service ranges", nil, func(m *master) { m.ServiceCIDRs = []string{"10.0.0.0/24"} }, "serviceCIDRs"},
		{"pod ranges", nil, func(m *master) { m.PodCIDRs = []string{"10.0.0.0/16"} }, "podCIDRs"},
		{"a local API server flag", nil, api("max-requests-inflight", "10"), ""},
		{"authorization", nil, api("authorization-mode", "RBAC"), "apiserver.args.authorization-mode"},
		{"enabled admission plugins", nil, api("enable-admission-plugins", "AlwaysPullImages"), "apiserver.args.enable-admission-plugins"},
		{"disabled admission plugins", nil, api("disable-admission-plugins", "PodSecurity"), "apiserver.args.disable-admission-plugins"},
		{"the exemption of Leases", nil, func(m *master) { m.APIServer.InterceptLeases = true }, "apiserver.interceptLeases"},
		{"equal files at two paths", encryption("one"), encryption("one"), ""},
		{"different files", encryption("one"), encryption("two"), "apiserver.args.encryption-provider-config"},
		{"a local etcd flag", nil, etcd("snapshot-count", "10"), ""},
		{"etcd's quota", nil, etcd("quota-backend-bytes", "1000000"), "etcd.args.quota-backend-bytes"},
		{"gates in another order", globals("feature-gates", "A=true", "feature-gates", "B=true"), globals("feature-gates", "B=true", "feature-gates", "A=true"), ""},
		{"different gates", globals("feature-gates", "A=true"), globals("feature-gates", "A=false"), "feature-gates"},
		{"a metrics flag", nil, globals("disabled-metrics", "x"), ""},
		{"another Lease", nil, func(m *master) { m.lease.Name = "other" }, "the Lease of scheduler"},
		{"election off", nil, func(m *master) { m.lease = cache.ObjectName{} }, "the Lease of scheduler"},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := settings(c.a), settings(c.b)
			got := slices.DeleteFunc(slices.Sorted(maps.Keys(a)), func(name string) bool { return a[name] == b[name] })
			if c.want == "" && len(got) > 0 || c.want != "" && !slices.Equal(got, []string{c.want}) {
				t.Errorf("the masters differ in %q, want %q", got, c.want)
			}
		})
	}
}
