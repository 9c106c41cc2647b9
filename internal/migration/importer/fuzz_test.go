package importer

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/pkg/config"
)

const fuzzSample = `apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
controlPlaneEndpoint: api.example.test
networking: &n {podSubnet: 10.1.0.0/16, serviceSubnet: 10.2.0.0/16}
apiServer:
  certSANs: [a.example.test]
  extraArgs: [{name: a, value: b}]
scheduler: {extraArgs: {c: [d, e]}, other: *n}
`

const fuzzK3sSample = `tls-san: &n [a.example.test, "b.example.test,::1"]
tls-san+: *n
service-cidr: 10.2.0.0/16
cluster-dns: 10.2.0.10
disable: traefik,servicelb
disable-scheduler: yes
kube-apiserver-arg: [a=b, "c+=d"]
etcd-snapshot-retention: 3
`

// Any text gives a valid configuration, or an error that names the file.
func FuzzImport(f *testing.F) {
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"", "\n", " ", ":", "- ", "[", "]", "{", "}", "*n", "<<: ", "~", "---\n", "/"}
	for _, sample := range []string{fuzzSample, fuzzK3sSample} {
		for range 300 {
			at := random.IntN(len(sample) - 8)
			f.Add(sample[:at] + pieces[random.IntN(len(pieces))] + sample[at+random.IntN(8):])
		}
	}
	path := filepath.Join(f.TempDir(), "fuzzed.yaml")
	f.Fuzz(func(t *testing.T, text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, _, err := Import(path, (*config.Config).Validate)
		if err == nil && cfg.Validate() != nil || err != nil && !strings.Contains(err.Error(), path) {
			t.Errorf("it gave %+v, %v", cfg, err)
		}
	})
}
