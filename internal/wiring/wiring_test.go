package wiring

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/kube/rbac"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/pkg/component"
	"github.com/master/master/pkg/config"
)

const kubeconfig = `{apiVersion: v1, kind: Config, current-context: c,
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], contexts: [{name: c, context: {cluster: c}}]}`

// load reads settings from a file named master.yaml, whose lines they number from
// one. A file named kubeconfig is beside it.
func load(t *testing.T, settings string) *config.Config {
	t.Helper()
	t.Setenv("KUBERNETES_SERVICE_HOST", "") // the tests may run in a pod
	dir := t.TempDir()
	for name, content := range map[string]string{"master.yaml": settings + "\napiVersion: master/v1\nkind: MasterConfig\n", "kubeconfig": kubeconfig} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, err := config.Load(filepath.Join(dir, "master.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	return cfg
}

func tryResolve(t *testing.T, cfg *config.Config, added ...component.Component) (*Spec, error) {
	return Resolve(cfg, datadir.Dir(t.TempDir()), Extensions{Components: added})
}

func resolve(t *testing.T, cfg *config.Config, added ...component.Component) *Spec {
	t.Helper()
	s, err := tryResolve(t, cfg, added...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// declare returns the least that an embedding program can declare.
func declare(name string) component.Component {
	return component.Component{Name: name, Configure: func() (component.Plan, error) { return component.Plan{}, nil }}
}

func find(t *testing.T, s *Spec, name string) components.Component {
	t.Helper()
	c, found := s.Components.Find(name)
	if !found {
		t.Fatalf("%s is not among %v", name, s.Components.Names())
	}
	return c
}

func configure(t *testing.T, s *Spec, name string) components.Plan {
	t.Helper()
	plan, err := find(t, s, name).Configure()
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// values joins every value that a flag has.
func values(args config.Args, flag string) string {
	var all []string
	for _, arg := range args.Only(flag) {
		all = append(all, arg.Value)
	}
	return strings.Join(all, " ")
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("the error is %v, want %q", err, want)
	}
}

func TestAnAddedComponentNeedsOnlyItsDeclaration(t *testing.T) {
	lease := cache.NewObjectName("kube-system", "master-greeter")
	for _, c := range []struct {
		name, settings, declaredUser string
		user                         string
		lease                        cache.ObjectName
		dependsOn                    []string
	}{
		{"beside the API server", "", "", "system:master:greeter", lease, []string{"apiserver"}},
		{"with the API server elsewhere", "kubeconfig: kubeconfig", "", "system:master:greeter", lease, nil},
		{"with a user of its own", "", "alice", "alice", lease, []string{"apiserver"}},
		{"with a top-level Lease setting", "leaderElection: {resourceNamespace: leases}", "", "system:master:greeter", cache.NewObjectName("leases", lease.Name), []string{"apiserver"}},
		{"with election off", "leaderElection: {leaderElect: false}", "", "system:master:greeter", cache.ObjectName{}, []string{"apiserver"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			declared := declare("greeter")
			declared.User, declared.Rules = c.declaredUser, []rbacv1.PolicyRule{rbac.Rule("", "pods", "list")}
			declared.NamespaceRules = map[string][]rbacv1.PolicyRule{"default": {rbac.Rule("", "configmaps", "create")}}
			s := resolve(t, load(t, c.settings), declared)

			if got := find(t, s, "greeter"); got.User != c.user || !slices.Equal(got.DependsOn, c.dependsOn) {
				t.Errorf("it is %q and depends on %v, want %q and %v", got.User, got.DependsOn, c.user, c.dependsOn)
			}
			if got, listed := s.Components.Leases()["greeter"]; !listed || got != c.lease {
				t.Errorf("its Lease is %q (listed: %t), want %q", got, listed, c.lease)
			}
			want := []rbac.Grant{{Name: "greeter", User: c.user, Rules: declared.Rules, NamespaceRules: declared.NamespaceRules, Lease: c.lease}}
			if got := configure(t, s, "greeter").Grants; !reflect.DeepEqual(got, want) {
				t.Errorf("its grants are %+v, want %+v", got, want)
			}
			if !s.Issuer().Components.Has("greeter") {
				t.Error("it would get no certificate")
			}
		})
	}
}

func TestTwoComponentsCannotShareALease(t *testing.T) {
	s := resolve(t, load(t, "scheduler: {leaderElection: {resourceName: master-greeter}}"), declare("greeter"))
	expectError(t, s.Components.CheckLeases(), "scheduler and greeter both have the Lease kube-system/master-greeter")
}

// The catalog is listed before the configuration has been validated, so every
// constructor sees these values.
func TestInvalidSettingsAreRefusedWithoutAPanic(t *testing.T) {
	for _, c := range []struct{ name, settings, want string }{
		{"a host name to bind", "bindAddress: localhost", "bindAddress: want an IP address"},
		{"an empty address to bind", `bindAddress: ""`, "bindAddress: want an IP address"},
		{"a wildcard to advertise", "advertiseAddress: 0.0.0.0", "advertiseAddress: want one IP address"},
		{"a host name to advertise", "advertiseAddress: host", "advertiseAddress: want one IP address"},
		{"a negative port", "securePort: -1", "securePort: want a port"},
		{"an endpoint with a scheme", "endpoint: https://lb:443", "endpoint: want HOST"},
		{"no service range", "serviceCIDRs: []", "serviceCIDRs: want one range"},
		{"a malformed service range", "serviceCIDRs: [x]\naddons: {builtin: [coredns]}", "serviceCIDRs: want a range"},
		{"no pod range", "podCIDRs: []\naddons: {builtin: [flannel]}", "podCIDRs: want one range"},
		{"a malformed lifted address", "apiserver: {args: {bind-address: x}}", "master.yaml:1: bindAddress: want an IP address"},
		{"a malformed lifted port", "apiserver: {args: {secure-port: x}}", "master.yaml:1: --secure-port: want a whole number"},
		{"a malformed lifted range", "controllers: {args: {cluster-cidr: x}}", "podCIDRs: want a range"},
		{"a lifted verbosity that is too high", "scheduler: {args: {v: 9}}", "logging.verbosity: want 0 to 7"},
		{"a group without a name", "controllers: {groups: [{controllers: [job]}]}", "controllers.groups[0]: want a name"},
		{"a group without controllers", "controllers: {groups: [{name: a}]}", "names no controllers"},
		{"an unknown controller", "controllers: {groups: [{name: a, controllers: [jobs]}]}", `there is no controller "jobs"`},
		{"a controller in two groups", "controllers: {groups: [{name: a, controllers: [job]}, {name: b, controllers: [job]}]}", "name it in one group only"},
		{"the extender on the API port", "with: [gpu-extender]\ngpuExtender: {port: 6443}", "gpuExtender.port is 6443"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := tryResolve(t, load(t, c.settings))
			expectError(t, err, c.want)
		})
	}
}

// This test finds the settings by reflection, so that it covers those added later.
func TestNoSingleSettingMakesResolvePanic(t *testing.T) {
	cfg, dir := config.Default(), datadir.Dir(t.TempDir())
	cfg.With = resolve(t, cfg).Catalog.Names()
	var visit func(path string, field reflect.Value)
	visit = func(path string, field reflect.Value) {
		bad := reflect.New(field.Type()).Elem()
		switch kind := field.Kind(); {
		case kind == reflect.Struct:
			for i := range field.NumField() {
				if declared := field.Type().Field(i); declared.IsExported() {
					visit(path+"."+declared.Name, field.Field(i))
				}
			}
			return
		case kind == reflect.String:
			bad.SetString("%:/")
		case field.CanInt():
			bad.SetInt(-1)
		case kind == reflect.Slice:
			bad.Set(reflect.MakeSlice(field.Type(), 1, 1))
		}
		good := reflect.ValueOf(field.Interface())
		defer field.Set(good)
		for _, value := range []reflect.Value{bad, reflect.Zero(field.Type())} {
			field.Set(value)
			func() {
				defer func() {
					if failure := recover(); failure != nil {
						t.Errorf("%s = %#v: panic: %v", path, value, failure)
					}
				}()
				_, _ = Resolve(cfg, dir, Extensions{}) // some of the values are valid
			}()
		}
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	visit("Config", reflect.ValueOf(cfg).Elem())
}

func TestResolveLeavesItsInputAlone(t *testing.T) {
	cfg := load(t, `apiserver: {args: [etcd-servers=https://a, etcd-servers=https://b, secure-port=7443, v=2]}`)
	args := slices.Clone(cfg.APIServer.Args)
	resolve(t, cfg)
	if !slices.Equal(cfg.APIServer.Args, args) || cfg.SecurePort != 6443 || cfg.Origin("securePort") != config.OriginDefault {
		t.Errorf("the given configuration now has the args %v and the port %d (%s)", cfg.APIServer.Args, cfg.SecurePort, cfg.Origin("securePort"))
	}
}
