package redact

import (
	"fmt"
	"strings"
	"testing"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/pkg/config"
)

func TestShapes(t *testing.T) {
	for text, want := range map[string]string{
		"a -----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY----- b": "a # b",
		`cut "-----BEGIN PRIVATE KEY-----\nMHc`:                                 `cut "#`,
		"identity AGE-SECRET-KEY-1QQQ.":                                         "identity #.",
		"got eyJhbGciOiJ9.eyJzdWIi.c2ln-_ back":                                 "got # back",
		"join abcdef.0123456789abcdef now":                                      "join # now",
		"is " + strings.Repeat("A", 43) + "=":                                   "is #",
		"Authorization: Bearer sesame":                                          "Authorization: Bearer #",
		"dial postgres://kine:p@ss/w@db:5432/kine":                              "dial postgres://#@db:5432/kine",
		`Post "https://hooks.example/T0/sesame?a=b": EOF`:                       `Post "https://hooks.example/#": EOF`,
		`Get "https://[::1]:6443/api/v1/pods?continue=sesame"`:                  `Get "https://[::1]:6443/api/v1/pods?#"`,
		`not \"me:sesame@example.com\"`:                                         `not \"me:#@example.com\"`,
		"host=db password=sesame user=kine":                                     "host=db password=# user=kine",
		`err="bad {\"client_secret\":\"open sesame\"}"`:                         `err="bad {\"client_secret\":\"#\"}"`,
		`"--sftp-pass sesame" is not a flag name`:                               `"--sftp-pass #" is not a flag name`,
		"Impacted events:\nAUDIT: uri=/exec?command=-psesame":                   "Impacted events: #",
		`Timeout URI="/api/v1/exec?command=-psesame" auditID=1`:                 `Timeout URI="/api/v1/exec?#" auditID=1`,
		"rclone: exit status 1: first\nsecond":                                  "rclone: exit status 1: #",
		"aes.f({0xdeadbeef, 0x2}, 0x3?)\nrax    0xdeadbeef":                     "aes.f(...)\nrax    #",
	} {
		if got, want := new(Redactor).Text(text), strings.ReplaceAll(want, "#", Hidden); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestOrdinaryTextStays(t *testing.T) {
	for _, text := range []string{
		`apiserver_request_total{resource="secrets",verb="GET"} 3`,
		"/var/lib/master/pki/service-account.key is missing; restore it from a backup",
		"--token-auth-file=/etc/master/tokens.csv: no such file",
		"k8s.io/kubernetes/pkg/controller/garbagecollector/graph_builder.go:12 +0x1f",
		`Get "https://127.0.0.1:6443/readyz": connection refused`,
	} {
		if got := new(Redactor).Text(text); got != text {
			t.Errorf("%s\nbecame\n%s", text, got)
		}
	}
}

func TestConfigAndWhatQuotesIt(t *testing.T) {
	cfg := config.Default()
	cfg.Endpoint = `admin:sesame "one"@example.com`
	cfg.Etcd.Servers = []string{"mysql://kine:sesame two@tcp(db)/kine"}
	cfg.Etcd.Args = config.Args{{Name: "initial-cluster-token", Value: "sesame-three"}, {Name: "auth-token-ttl", Value: "5m"}}
	cfg.APIServer.Args = config.Args{{Name: "token-auth-file", Value: "/absent/tokens.csv"}, {Name: "authorization-mode", Value: "Node,RBAC"}}
	cfg.Snapshots.Command = []string{"curl", "-u", "me:sesame-four", "--tag", "master", "--pass", "sesamefive", "{}"}
	var r Redactor
	text, err := configfile.Marshal(r.Config(cfg), "")
	if err != nil {
		t.Fatal(err)
	}
	log := r.Log(fmt.Sprintf("2026-01-01 err=%q\n2026-01-02 curl: exit status 1: a\n    sesame\n2026-01-03 last sesame-three sesamefive master\n2026-01-04 exit status 1: a\npanic: crash\n", fmt.Sprintf("not %q", cfg.Endpoint)))
	all := string(text) + log
	if strings.Contains(all, "sesame") || cfg.Snapshots.Command[2] != "me:sesame-four" || cfg.Etcd.Args[0].Value != "sesame-three" {
		t.Errorf("a secret is left, or the original has changed:\n%s", all)
	}
	for _, kept := range []string{"@example.com", "mysql://", "5m", "/absent/tokens.csv", "Node,RBAC", "curl", "\n2026-01-03 last", " master\n", "panic: crash"} {
		if !strings.Contains(all, kept) {
			t.Errorf("%q is missing from:\n%s", kept, all)
		}
	}
}
