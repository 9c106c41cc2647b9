package wiring

import (
	"slices"
	"strings"
	"testing"

	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

const (
	externalEtcd = "etcd: {servers: [https://127.0.0.1:2379]}\n"
	otherAPI     = "kubeconfig: kubeconfig\n"
	jobGroup     = "controllers: {groups: [{name: batch, controllers: [job]}]}\n"
)

func declareAll(names string) []component.Component {
	var declared []component.Component
	for name := range strings.FieldsSeq(names) {
		declared = append(declared, declare(name))
	}
	return declared
}

func TestSelection(t *testing.T) {
	for _, c := range []struct{ name, settings, added, want string }{
		{"the defaults", "", "", "etcd apiserver controllers scheduler"},
		{"api is etcd and the API server", "components: [api]", "", "etcd apiserver"},
		{"api with an external etcd", externalEtcd + "components: [api]", "", "apiserver"},
		{"the defaults with an external etcd", externalEtcd, "", "apiserver controllers scheduler"},
		{"an external etcd in args", "apiserver: {args: {etcd-servers: https://127.0.0.1:2379}}", "", "apiserver controllers scheduler"},
		{"the defaults with a kubeconfig", otherAPI, "", "controllers scheduler"},
		{"etcd alone", "components: [etcd]", "", "etcd"},
		{"the catalog decides the order", "components: [scheduler, api, etcd]", "", "etcd apiserver scheduler"},
		{"with adds to the defaults", "with: [rebalancer]", "", "etcd apiserver controllers scheduler rebalancer"},
		{"with adds to a list", "components: [api]\nwith: [scheduler]", "", "etcd apiserver scheduler"},
		{"without takes from the defaults", "without: [controllers]", "", "etcd apiserver scheduler"},
		{"without takes from a list", "components: [api, scheduler]\nwithout: [scheduler]", "", "etcd apiserver"},
		{"a node count turns on simulated nodes", "simulatedNodes: {count: 1}", "", "etcd apiserver controllers scheduler simulated-nodes"},
		{"a built-in add-on turns on addons", "addons: {builtin: [coredns]}", "", "etcd apiserver controllers scheduler addons"},
		{"a list overrides what settings turn on", "components: [api]\nsimulatedNodes: {count: 1}", "", "etcd apiserver"},
		{"a group is a component", jobGroup, "", "etcd apiserver controllers controllers-batch scheduler"},
		{"a group alone", jobGroup + otherAPI + "components: [controllers-batch]", "", "controllers-batch"},
		{"without a group", jobGroup + "without: [controllers-batch]", "", "etcd apiserver controllers scheduler"},
		{"an added component runs by default", "", "greeter", "etcd apiserver controllers scheduler greeter"},
		{"an added component alone", otherAPI + "components: [greeter]", "greeter", "greeter"},
		{"without an added component", "without: [greeter]", "greeter", "etcd apiserver controllers scheduler"},
		{"added controllers replace the configured groups too", jobGroup, "controllers", "etcd apiserver scheduler controllers"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := resolve(t, load(t, c.settings), declareAll(c.added)...)
			names := s.Components.Names()
			if got := strings.Join(names, " "); got != c.want {
				t.Errorf("the components are %q, want %q", got, c.want)
			}
			for i, selected := range s.Components {
				var want []string
				if selected.Name == "apiserver" && s.RunsEtcd() {
					want = []string{"etcd"}
				} else if slices.Contains(names[:i], "apiserver") {
					want = []string{"apiserver"}
				}
				if !slices.Equal(selected.DependsOn, want) {
					t.Errorf("%s depends on %v, want %v", selected.Name, selected.DependsOn, want)
				}
			}
		})
	}
}

func TestRefusedSelections(t *testing.T) {
	for _, c := range []struct{ name, settings, added, want string }{
		{"an unknown name in components", "components: [api, schedular]", "", `master.yaml:1: there is no component "schedular"`},
		{"an unknown name in with", "with: [x]", "", `there is no component "x"`},
		{"an unknown name in without", "without: [x]", "", `there is no component "x"`},
		{"both with and without", "with: [api]\nwithout: [etcd]", "", "etcd is in both with and without"},
		{"nothing left", "components: [api]\nwithout: [api]", "", "no component is left"},
		{"the API server without a datastore", "without: [etcd]", "", "apiserver needs a datastore"},
		{"two datastores", externalEtcd + "with: [etcd]", "", "runs no etcd"},
		{"two API servers", otherAPI + "with: [api]", "", "runs neither apiserver nor etcd"},
		{"no API server", "components: [scheduler]", "", "scheduler needs an API server"},
		{"etcd is not an API server", "components: [etcd, scheduler]", "", "scheduler needs an API server"},
		{"a missing kubeconfig", "kubeconfig: missing", "", "missing: no such file"},
		{"an added component with a built-in name", "", "rebalancer", `cannot be named "rebalancer"`},
		{"an added component named api", "", "api", `cannot be named "api"`},
		{"an added component whose name is no DNS label", "", "My.Greeter", `cannot be named "My.Greeter"`},
		{"two added schedulers", "", "scheduler scheduler", `cannot be named "scheduler"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := tryResolve(t, load(t, c.settings), declareAll(c.added)...)
			expectError(t, err, c.want)
		})
	}
}

func TestAnEmbeddersComponentReplacesTheBuiltInOne(t *testing.T) {
	for _, name := range []string{"scheduler", "controllers"} {
		t.Run(name, func(t *testing.T) {
			declared := declare(name)
			declared.User = "embedder"
			s := resolve(t, load(t, name+": {clientConnection: {qps: 7}}"), declared)
			if user := find(t, s, name).User; user != "embedder" {
				t.Errorf("the component of %q runs", user)
			}
			if qps := configure(t, s, name).Client.Connection.QPS; qps == 7 {
				t.Error("the section applies to the embedder's component")
			}
			if len(s.Notices) != 1 || !strings.Contains(s.Notices[0], "these settings do not apply to "+name) {
				t.Errorf("the notices are %q, want one about the section", s.Notices)
			}
		})
	}
}

func TestNotices(t *testing.T) {
	for _, c := range []struct{ name, settings, want string }{
		{"the defaults", "", ""},
		{"a section that is not used", "rebalancer: {dryRun: true}", "master.yaml:1: these settings are not used, because rebalancer does not run"},
		{"a section of several components gets one notice", jobGroup + "components: [api]", "because controllers does not run"},
		{"a group uses the controllers' section", jobGroup + "without: [controllers]", ""},
		{"the rebalancer uses the scheduler's section", "components: [api, rebalancer]\nscheduler: {sharedGPU: true}", ""},
		{"the API server uses etcd's section", externalEtcd, ""},
		{"snapshots without etcd", otherAPI + "snapshots: {keep: 3}", "snapshots is not used, because etcd does not run"},
		{"an advertised address that is not bound", "advertiseAddress: 192.0.2.1", "listens on loopback only"},
		{"add-ons that cannot reach loopback", "addons: {builtin: [coredns]}", "pods cannot reach it"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := resolve(t, load(t, c.settings)).Notices
			if c.want == "" && len(got) > 0 || c.want != "" && (len(got) != 1 || !strings.Contains(got[0], c.want)) {
				t.Errorf("the notices are %q, want %q", got, c.want)
			}
		})
	}
}

func TestUnusedSettingsOnTheCommandLineAreRefused(t *testing.T) {
	cfg := load(t, "components: [api]")
	cfg.SetOrigin("scheduler", config.OriginCommandLine)
	_, err := tryResolve(t, cfg)
	expectError(t, err, "the command line configures scheduler, which is not among this process's components (etcd, apiserver)")
}

func TestWithOverridesWithout(t *testing.T) {
	s := resolve(t, load(t, "without: [scheduler, controllers]"))
	more, err := s.With("scheduler")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := more.Components.Names(), []string{"etcd", "apiserver", "scheduler"}; !slices.Equal(got, want) {
		t.Errorf("the components are %v, want %v", got, want)
	}
	if !slices.Equal(s.Given.Without, []string{"scheduler", "controllers"}) {
		t.Errorf("the first spec's without is now %q", s.Given.Without)
	}
}
