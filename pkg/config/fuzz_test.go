package config

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const fuzzSample = `apiVersion: master/v1
with: [rebalancer]
clientConnection: &shared {qps: 5.5, burst: 10}
featureGates: {A: true}
leaderElection: {leaderElect: false, leaseDuration: 15s}
apiserver:
  args: [{name: a, value: 0755}, b=c]
controllers:
  clientConnection: {<<: *shared, burst: 1}
  args: {a: [1, "2"]}
  groups: [{name: batch, controllers: [job]}]
`

// Any text gives a configuration that can be validated, or an error that names the file.
func FuzzLoad(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"", "\n", " ", ":", "- ", "[", "]", "{", "}", "*shared", "&shared ", "<<: ", "~", "!!binary ", "? ", "---\n", "\x00", "\"", "1e999"}
	for range 500 {
		at := random.IntN(len(fuzzSample) - 8)
		f.Add(fuzzSample[:at] + pieces[random.IntN(len(pieces))] + fuzzSample[at+random.IntN(8):])
	}
	path := filepath.Join(f.TempDir(), "fuzzed.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := Load(path)
		if err == nil {
			_ = cfg.Validate() // it only must not panic
		} else if !strings.Contains(err.Error(), path) {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
