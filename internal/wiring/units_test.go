package wiring

import (
	"strings"
	"testing"

	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/storage/datadir"
)

var (
	etcdUnit = units.Unit{Name: "kube-etcd-a", Component: "etcd", URL: "https://192.0.2.7:2379"}
	apiUnit  = units.Unit{Name: "kube-apiserver-a", Component: "apiserver", GatewayURL: "https://192.0.2.1:2379"}
)

func resolveWithUnits(t *testing.T, settings string, recorded ...units.Unit) *Spec {
	t.Helper()
	dir := datadir.Dir(t.TempDir())
	if err := units.Store(dir.PKI()).Add(recorded...); err != nil {
		t.Fatal(err)
	}
	s, err := Resolve(load(t, settings), dir, Extensions{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestUnitsStandInForEtcdAndTheAPIServer(t *testing.T) {
	for _, c := range []struct{ settings, runs, etcd, server string }{
		{"", "etcd apiserver controllers scheduler", "", "https://127.0.0.1:6443"},
		{"without: [etcd]\netcd: {peerPort: 3000}\nsnapshots: {keep: 2}", "apiserver controllers scheduler", etcdUnit.URL, "https://127.0.0.1:6443"},
		{"without: [etcd]\netcd: {servers: [https://own]}", "apiserver controllers scheduler", "https://own", "https://127.0.0.1:6443"},
		{"without: [apiserver]", "etcd controllers scheduler", "", "https://lb:443"},
		{"without: [api, controllers, scheduler]", "", etcdUnit.URL, "https://lb:443"},
	} {
		s := resolveWithUnits(t, c.settings+"\nendpoint: lb:443", etcdUnit, apiUnit)
		runs, etcd := strings.Join(s.Components.Names(), " "), strings.Join(s.EtcdClient().Servers, " ")
		if runs != c.runs || etcd != c.etcd || s.ServerURL() != c.server || !s.HasKeys() {
			t.Errorf("%q runs %q with the etcd %q and the server %s", c.settings, runs, etcd, s.ServerURL())
		}
	}
}

func TestAStartUsesEtcdWhereItsDataIs(t *testing.T) {
	for _, settings := range []string{"", "without: [etcd]", "without: [api]", "components: [api]", "with: [etcd]"} {
		for _, holder := range []string{"", etcdUnit.Name} {
			s := resolveWithUnits(t, settings, etcdUnit, apiUnit)
			if err := s.Dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.EtcdUnit = holder }); err != nil {
				t.Fatal(err)
			}
			start, err := s.WhereEtcdIs()
			if err != nil || start.RunsEtcd() != (holder == "") || start.UsesEtcdUnit() != (holder != "") || start.RunsAPIServer() != s.RunsAPIServer() {
				t.Errorf("with %q and the data in %q, the start is wrong (%v)", settings, holder, err)
			}
		}
	}
}

// An undone reload resolves its spec again, and must not stop an etcd that has a vote.
func TestAKeptComponentSurvivesAnotherConfiguration(t *testing.T) {
	s := resolveWithUnits(t, "without: [etcd]", etcdUnit).Keeping("etcd")
	if again, err := s.WithConfig(s.Given); err != nil || again.Components[0].Name != "etcd" || !again.UsesEtcdUnit() {
		t.Errorf("etcd is not kept (%v)", err)
	}
}

func TestLeftBehind(t *testing.T) {
	scheduler := units.Unit{Name: "kube-scheduler-a", Component: "scheduler", APIServerURL: "https://192.0.2.1:6443"}
	for settings, want := range map[string]int{
		"bindAddress: 192.0.2.1":                           0,
		"bindAddress: 192.0.2.1\nendpoint: k8s.example":    0,
		"bindAddress: 192.0.2.1\nsecurePort: 7443":         1,
		"bindAddress: 192.0.2.1\netcd: {clientPort: 3000}": 1,
		"bindAddress: 192.0.2.2":                           2,
	} {
		if problems := resolveWithUnits(t, settings, scheduler, etcdUnit, apiUnit).LeftBehind(); len(problems) != want {
			t.Errorf("%q: want %d problems, not %q", settings, want, problems)
		}
	}
}
