package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func load(t *testing.T, content string) (*Config, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "m.yaml")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(path)
	if err == nil {
		err = cfg.Validate()
	}
	return cfg, err
}

func mustLoad(t *testing.T, content string) *Config {
	t.Helper()
	cfg, err := load(t, content)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return cfg
}

func TestHoweverItWasSaved(t *testing.T) {
	const plain = "securePort: 7443\nscheduler:\n  leaderElection: {leaseDuration: 20s, leaderElect: false}\n"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	want := Default()
	want.SecurePort, want.Scheduler.LeaderElection = 7443, LeaderElection{LeaseDuration: 20 * time.Second, LeaderElect: new(bool)}
	for _, content := range []string{
		plain, utf16, "\uFEFF" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), "---\n# note\n" + plain + "---\n",
		"{\n\t\"securePort\": \"7443\",\n\t\"scheduler\": {\"leaderElection\": {\"leaseDuration\": \"20s\", \"leaderElect\": false}}\n}",
		"securePort: 7443\netcd:\nscheduler: {leaderElection: {<<: &a {leaseDuration: 1s, leaderElect: no}, leaseDuration: 20s}}",
	} {
		got := mustLoad(t, content)
		if got.file, got.origins = "", nil; !reflect.DeepEqual(got, want) {
			t.Errorf("%q reads as %+v", content, got)
		}
	}
	got := mustLoad(t, "# nothing\n")
	if got.file = ""; !reflect.DeepEqual(got, Default()) {
		t.Errorf("an empty file reads as %+v", got)
	}
}

func TestArgsStayAsTyped(t *testing.T) {
	const want = "[--mode=0755 --version=1.30 --flag=no --list=b --list=a,c=d e]"
	for _, args := range []string{
		`{mode: 0755, --version: 1.30, flag: no, list: [b, "a,c=d e"]}`,
		`[{name: mode, value: 0755}, {name: version, value: 1.30}, {name: flag, value: no}, {name: list, value: b}, {name: list, value: "a,c=d e"}]`,
		`[mode=0755, --version=1.30, flag=no, list=b, "list=a,c=d e"]`,
	} {
		if got := fmt.Sprint(mustLoad(t, "apiserver: {args: "+args+"}").APIServer.Args); got != want {
			t.Errorf("%s reads as %s", args, got)
		}
	}
}

func TestOverrideReplacesByNameAndKeepsOrder(t *testing.T) {
	weak := Args{{Name: "a", Value: "1"}, {Name: "b", Value: "1"}, {Name: "a", Value: "2"}}
	got := fmt.Sprint(weak.Override(Args{{Name: "c", Value: "1"}, {Name: "a", Value: "4"}, {Name: "a", Value: "3"}}), weak)
	if got != "[--b=1 --c=1 --a=4 --a=3] [--a=1 --b=1 --a=2]" {
		t.Error(got)
	}
}

func TestPathsAreRelativeToTheFile(t *testing.T) {
	cfg := mustLoad(t, "scheduler: {configFile: s.yaml}")
	if file, _, _ := strings.Cut(cfg.Origin("scheduler.configFile"), ":"); string(cfg.Scheduler.ConfigFile) != filepath.Join(filepath.Dir(file), "s.yaml") {
		t.Error(cfg.Scheduler.ConfigFile)
	}
}

func TestMistakes(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 40; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
	}
	for content, wants := range map[string][]string{
		"securPort: 1\nstatusPort: high\nleaderElection: {leaseDuration: 15}\nwith: []\nwith: []": {
			`m.yaml:1: unknown key "securPort"; did you mean "securePort"?`, "m.yaml:2: statusPort: want a whole number",
			"m.yaml:3: leaderElection.leaseDuration: want a duration with a unit", `m.yaml:5: key "with" is repeated from line 4`,
		},
		"securePort: 1.5":                                         {"want a whole number"},
		"scheduler: {args: {v: }}":                                {"scheduler.args.v: has no value"},
		"scheduler: {args: [--v 2]}":                              {`"v ..." is not a flag name; write NAME=VALUE`},
		"apiVersion: v1\nkind: MasterConfig":                      {"master reads apiVersion: master/v1"},
		"with: []\n---\nwith: []":                                 {"m.yaml:3: a second document"},
		"scheduler: {args: {token=secret}}":                       {`scheduler.args: "token ..." is not a flag name`},
		"scheduler: {args: ['master:https://ann:secret@a.test']}": {`"master ..." is not a flag name`},
		"etcd: {servers: ['https://ann:12/secret@a.test']}":       {"entry 1 is not a URL"},
		"bindAddress: localhost":                                  {"m.yaml:1: bindAddress: want an IP address"},
		"endpoint: https://a.test":                                {"with no scheme"},
		"endpoint: 'ann:se\"c@ret@a.test'":                        {`not "xxxxx@a.test"`},
		"endpoint: https://token@a.test":                          {`not "https://xxxxx@a.test"`},
		"securePort: ann:secret@a.test:1":                         {`not "xxxxx@a.test:1"`},
		"tunnel: {servers: ['https://ann:secret@a.test:1']}":      {`not "https://xxxxx@a.test:1"`},
		"podCIDRs: [10.96.0.0/16]":                                {"overlaps serviceCIDRs"},
		"leaderElection: {resourceName: one}":                     {"cannot share a Lease"},
		"logging: {verbosity: 8}":                                 {"contents of Secrets"},
		"a: &a [*a]":                                              {"aliases"},
		bomb:                                                      {"aliases"},
		strings.Repeat("#\n", 1<<20):                              {"larger than the limit"},
	} {
		_, err := load(t, content)
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.60q: want %q in: %v", content, want, err)
			}
		}
	}
}
