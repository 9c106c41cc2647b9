package wiring

import (
	"fmt"
	"testing"

	"github.com/master/master/pkg/config"
)

// commandLine changes a configuration as a flag of master would.
type commandLine func(*config.Config)

func (apply commandLine) over(cfg *config.Config) *config.Config {
	if apply != nil {
		apply(cfg)
	}
	return cfg
}

func typed(flag, value string) config.Args {
	return config.Args{{Name: flag, Value: value, Origin: config.OriginCommandLine}}
}

func TestClientPrecedence(t *testing.T) {
	const (
		topLevel = "clientConnection: {qps: 1}\n"
		section  = topLevel + "%s:\n  clientConnection: {qps: 2}\n"
		args     = section + "  args: {kube-api-qps: 3}\n"
	)
	for name, sibling := range map[string]string{"scheduler": "controllers", "controllers": "scheduler"} {
		flag := func(cfg *config.Config) {
			own := map[string]*config.Args{"scheduler": &cfg.Scheduler.Args, "controllers": &cfg.Controllers.Args}[name]
			*own = own.Override(typed("kube-api-qps", "4"))
		}
		for _, c := range []struct {
			name, settings   string
			flag             commandLine
			want, forSibling float32
		}{
			{"the default", "", nil, 500, 500},
			{"the top level beats the default", topLevel, nil, 1, 1},
			{"the section beats the top level", fmt.Sprintf(section, name), nil, 2, 1},
			{"args beat the section", fmt.Sprintf(args, name), nil, 3, 1},
			{"the command line beats args", fmt.Sprintf(args, name), flag, 4, 1},
		} {
			t.Run(name+"/"+c.name, func(t *testing.T) {
				s := resolve(t, c.flag.over(load(t, c.settings)))
				for component, want := range map[string]float32{name: c.want, sibling: c.forSibling} {
					if got := configure(t, s, component).Client.Connection.QPS; got != want {
						t.Errorf("the QPS of %s is %v, want %v", component, got, want)
					}
				}
			})
		}
	}
}

func TestAGroupInheritsAllButTheLeaseName(t *testing.T) {
	s := resolve(t, load(t, `
controllers:
  clientConnection: {qps: 2, burst: 20}
  leaderElection: {resourceName: main}
  groups: [{name: batch, controllers: [job], clientConnection: {qps: 3}}]`))
	got := configure(t, s, "controllers-batch").Client
	if got.Connection.QPS != 3 || got.Connection.Burst != 20 || got.Lease().Name != "master-controllers-batch" {
		t.Errorf("the group has the QPS %v, the burst %d and the Lease %s", got.Connection.QPS, got.Connection.Burst, got.Lease())
	}
}

func TestLiftedPortPrecedence(t *testing.T) {
	const both = "securePort: 7001\napiserver: {args: {secure-port: 7002}}"
	ownFlag := func(cfg *config.Config) {
		cfg.SecurePort = 7003
		cfg.SetOrigin("securePort", config.OriginCommandLine)
	}
	bothFlags := func(cfg *config.Config) {
		ownFlag(cfg)
		cfg.APIServer.Args = typed("secure-port", "7004")
	}
	for _, c := range []struct {
		name, settings string
		flag           commandLine
		want           string
	}{
		{"the setting beats the default", "securePort: 7001", nil, "7001"},
		{"args beat the setting", both, nil, "7002"},
		{"the last of two args counts", "apiserver: {args: [secure-port=7001, secure-port=7002]}", nil, "7002"},
		{"master's flag beats args in a file", both, ownFlag, "7003"},
		{"args on the command line beat master's flag", both, bothFlags, "7004"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := resolve(t, c.flag.over(load(t, c.settings)))
			if got := values(configure(t, s, "apiserver").Settings, "secure-port"); got != c.want || s.LocalURL != "https://127.0.0.1:"+c.want {
				t.Errorf("the API server has the port %q and its clients use %s, want the port %s", got, s.LocalURL, c.want)
			}
		})
	}
}

func TestFlagsThatComponentsShare(t *testing.T) {
	for _, c := range []struct{ name, settings, component, flag, want string }{
		{"the API server's service range", "apiserver: {args: {service-cluster-ip-range: 10.0.0.0/24}}", "controllers", "service-cluster-ip-range", "10.0.0.0/24"},
		{"repeated etcd servers add up", "apiserver: {args: [etcd-servers=https://a, etcd-servers=https://b]}", "apiserver", "etcd-servers", "https://a,https://b"},
		{"the bound address is advertised", "apiserver: {args: {bind-address: 192.0.2.1}}", "apiserver", "advertise-address", "192.0.2.1"},
		{"the default pod range of our own cluster", "", "controllers", "cluster-cidr", "10.244.0.0/16"},
		{"no pod range is guessed for another cluster", otherAPI, "controllers", "cluster-cidr", ""},
		{"a given pod range for another cluster", otherAPI + "controllers: {args: {cluster-cidr: 10.1.0.0/16}}", "controllers", "cluster-cidr", "10.1.0.0/16"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := values(configure(t, resolve(t, load(t, c.settings)), c.component).Settings, c.flag); got != c.want {
				t.Errorf("%s has --%s=%q, want %q", c.component, c.flag, got, c.want)
			}
		})
	}
}

// These tests use the gates AllAlpha and AllBeta, which every release of Kubernetes has.
func TestFeatureGatesAreGatheredForTheProcess(t *testing.T) {
	for _, c := range []struct{ name, settings, want string }{
		{"none", "", ""},
		{"the top level", "featureGates: {AllAlpha: false}", "AllAlpha=false"},
		{"one section", "scheduler: {args: {feature-gates: AllAlpha=false}}", "AllAlpha=false"},
		{"different gates add up", "featureGates: {AllAlpha: false}\napiserver: {args: {feature-gates: AllBeta=true}}", "AllAlpha=false AllBeta=true"},
		{"two spellings agree", "featureGates: {AllAlpha: false}\n" + `scheduler: {args: {feature-gates: "kube:AllAlpha=0, AllBeta=True,"}}`, "AllAlpha=false AllBeta=true"},
		{"a section that is not used", "without: [scheduler]\nfeatureGates: {AllAlpha: false}\nscheduler: {args: {feature-gates: AllAlpha=true}}", "AllAlpha=false"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := resolve(t, load(t, c.settings))
			if got := values(s.Globals, "feature-gates"); got != c.want {
				t.Errorf("the gates are %q, want %q", got, c.want)
			}
			for _, name := range s.Components.Names() {
				if own := values(configure(t, s, name).Settings, "feature-gates"); own != "" {
					t.Errorf("%s still has the gates %q", name, own)
				}
			}
		})
	}
}

func TestProcessWideFlagsThatRefuseTheStart(t *testing.T) {
	for _, c := range []struct{ name, settings, want string }{
		{"an unknown gate at the top level", "featureGates: {Nonsense: true}", `master.yaml:1: there is no feature gate "Nonsense"`},
		{
			"a section disagrees with the top level", "featureGates: {AllBeta: true}\nscheduler: {args: {feature-gates: AllBeta=false}}",
			`the feature gate AllBeta is "AllBeta=true" for the whole process`,
		},
		{
			"two sections disagree on a gate", "apiserver: {args: {feature-gates: AllBeta=true}}\ncontrollers: {args: {feature-gates: AllBeta=false}}",
			`master.yaml:1) and "AllBeta=false" for controllers`,
		},
		{
			"two sections disagree on a metrics flag", "apiserver: {args: {disabled-metrics: a}}\nscheduler: {args: {disabled-metrics: b}}",
			`--disabled-metrics is "a" for apiserver`,
		},
		{
			"two sections disagree on the log format", "apiserver: {args: {logging-format: json}}\nscheduler: {args: {logging-format: text}}",
			`--logging-format is "json" for apiserver`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := tryResolve(t, load(t, c.settings))
			expectError(t, err, c.want)
		})
	}
}

func TestAWrongProcessWideFlagFailsOnlyItsSection(t *testing.T) {
	for _, c := range []struct{ name, arg, want string }{
		{"an unknown gate", "feature-gates: Nonsense=true", `there is no feature gate "Nonsense"`},
		{"a gate that is neither on nor off", "feature-gates: AllBeta=maybe", "maybe"},
		{"a verbosity that is no number", "v: loud", "want a whole number"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := resolve(t, load(t, "controllers: {groups: [{name: batch, controllers: [job]}], args: {"+c.arg+"}}"))
			for _, name := range []string{"controllers", "controllers-batch"} {
				_, err := find(t, s, name).Configure()
				expectError(t, err, c.want)
			}
			configure(t, s, "apiserver")
			configure(t, s, "scheduler")
			if len(s.Globals) > 0 {
				t.Errorf("the process would apply %v", s.Globals)
			}
		})
	}
}

func TestLogging(t *testing.T) {
	verbosityFlag := func(cfg *config.Config) {
		cfg.Logging.Verbosity = 1
		cfg.SetOrigin("logging.verbosity", config.OriginCommandLine)
	}
	for _, c := range []struct {
		name, settings string
		flag           commandLine
		want           config.Logging
	}{
		{"the highest verbosity counts", "apiserver: {args: {v: 2}}\ncontrollers: {args: {v: 4}}\nscheduler: {args: {v: 3}}", nil, config.Logging{Format: "text", Verbosity: 4}},
		{"args beat the setting", "logging: {verbosity: 5}\nscheduler: {args: {v: 2, logging-format: json}}", nil, config.Logging{Format: "json", Verbosity: 2}},
		{"the command line beats args", "scheduler: {args: {v: 4}}", verbosityFlag, config.Logging{Format: "text", Verbosity: 1}},
		{"a section that is not used", "without: [scheduler]\nscheduler: {args: {v: 4}}", nil, config.Logging{Format: "text"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := resolve(t, c.flag.over(load(t, c.settings))).Config.Logging; got != c.want {
				t.Errorf("logging is %+v, want %+v", got, c.want)
			}
		})
	}
}
