package config_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/pkg/config"
)

func TestMistakesInAddonsAndReadiness(t *testing.T) {
	for content, want := range map[string]string{
		"addons: {builtin: [core-dns]}":                                 `did you mean "coredns"`,
		"readiness: {markerFile: ready}":                                "absolute path",
		"{kubeconfig: k, readiness: {snapshot: true}}":                  "needs the embedded etcd",
		"addons: {prune: true}":                                         "nothing to prune",
		"readiness: {gates: [{nodes: 1, socket: s}]}":                   "readiness.gates[0]: want exactly one",
		"readiness: {gates: [{nodes: 0}]}":                              "want exactly one",
		"readiness: {gates: [{nodes: -1}]}":                             "above zero",
		"readiness: {gates: [{workload: {kind: Job, name: a}}]}":        "want an apiVersion",
		"readiness: {gates: [{workload: {kind: Deployment}}]}":          "a kind and a name",
		"readiness: {gates: [{url: 'localhost:80'}]}":                   "begins with http",
		"readiness: {gates: [{url: 'http://localhost', caFile: c}]}":    "only to an https url",
		"readiness: {gates: [{tcp: localhost}]}":                        "HOST:PORT",
		"readiness: {gates: [{socket: 'unix:///run/containerd.sock'}]}": "without unix://",
	} {
		path := filepath.Join(t.TempDir(), "master.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(path)
		if err == nil {
			err = cfg.Validate()
		}
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "master.yaml:1") {
			t.Errorf("%s: got %v, want %q", content, err, want)
		}
	}
}
