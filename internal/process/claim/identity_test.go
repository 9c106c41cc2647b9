package claim

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/wiring"
	"github.com/master/master/pkg/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func specOf(t *testing.T, dir datadir.Dir, text string) *wiring.Spec {
	t.Helper()
	file := filepath.Join(t.TempDir(), "master.yaml")
	must(t, os.WriteFile(file, []byte(text), 0o600))
	cfg, err := config.Load(file)
	must(t, err)
	spec, err := wiring.Resolve(cfg, dir, wiring.Extensions{})
	must(t, err)
	return spec
}

func TestCheckIdentity(t *testing.T) {
	const external, dual = "etcd: {servers: [http://127.0.0.1:1]}", "podCIDRs: [10.244.0.0/16, 'fd00::/56']"
	for _, c := range []struct{ name, ran, next, refused string }{
		{"no change", "", "", ""},
		{"to an external etcd", "", external, "datastore"},
		{"to the embedded etcd", external, "", "datastore"},
		{"another address", external, "etcd: {servers: [http://127.0.0.1:2]}", ""},
		{"another prefix", "", "apiserver: {args: [etcd-prefix=/other]}", "datastore"},
		{"another spelling of the prefix", "", "apiserver: {args: [etcd-prefix=registry/]}", ""},
		{"a wider Service range", "", "serviceCIDRs: [10.96.0.0/11]", "serviceCIDRs"},
		{"a second Service family", "", "serviceCIDRs: [10.96.0.0/12, 'fd01::/112']", ""},
		{"a Service range that was a flag", "apiserver: {args: [service-cluster-ip-range=10.7.0.0/16]}", "", "serviceCIDRs"},
		{"a wider pod range", "", "podCIDRs: [10.240.0.0/13]", ""},
		{"a narrower pod range", "", "podCIDRs: [10.244.0.0/17]", "podCIDRs"},
		{"a second pod family", "", dual, ""},
		{"one pod family fewer", dual, "", "podCIDRs"},
		{"swapped pod families", dual, "podCIDRs: ['fd00::/56', 10.244.0.0/16]", "podCIDRs"},
		{"a pod range that was a flag", "controllers: {args: [cluster-cidr=10.7.0.0/16]}", "", "podCIDRs"},
		{"the controllers leave", "podCIDRs: [10.7.0.0/16]", "without: [controllers]", ""},
		{"the controllers arrive", "components: [api]", "podCIDRs: [10.7.0.0/16]", ""},
		{"etcd alone", "serviceCIDRs: [10.7.0.0/16]", "components: [etcd]", ""},
	} {
		for _, record := range []string{"recorded", "derived"} {
			t.Run(c.name+"/"+record, func(t *testing.T) {
				t.Parallel()
				dir := datadir.Dir(t.TempDir())
				ran, next := specOf(t, dir, c.ran), specOf(t, dir, c.next)
				must(t, Provision(ran))
				must(t, CheckIdentity(next)) // nothing has worked yet
				must(t, RecordWorking(ran, Working{PodCIDRs: true}))
				if record == "derived" {
					must(t, dir.UpdateMetadata(func(metadata *datadir.Metadata) { metadata.Identity, metadata.HasDatastore = nil, ran.RunsEtcd() }))
				}
				if err := CheckIdentity(next); c.refused == "" {
					must(t, err)
					return
				} else if !errors.Is(err, wiring.ErrInvalidConfig) || !strings.Contains(err.Error(), "allow-change "+c.refused+" --data-dir") {
					t.Fatalf("got %v, want a refusal for %s", err, c.refused)
				}
				must(t, AllowChange(dir, []string{c.refused}))
				must(t, CheckIdentity(next))
			})
		}
	}
}

func TestAnUndoneReloadRestoresTheRecord(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	previous, wider := specOf(t, dir, ""), specOf(t, dir, "podCIDRs: [10.240.0.0/13]\nserviceCIDRs: [10.96.0.0/12, 'fd01::/112']")
	for _, spec := range []*wiring.Spec{previous, wider} {
		must(t, Provision(spec))
		must(t, CheckIdentity(previous)) // a range that has not worked yet is not pinned
		must(t, RecordWorking(spec, Working{PodCIDRs: true}))
	}
	if CheckIdentity(previous) == nil {
		t.Fatal("the wider ranges are not recorded")
	}
	must(t, Provision(previous))
	must(t, CheckIdentity(previous))
	if CheckIdentity(specOf(t, dir, "podCIDRs: [10.7.0.0/16]")) == nil {
		t.Error("the undoing has erased the record")
	}
}
