package importer

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/master/master/internal/files/configfile"
	"github.com/master/master/pkg/config"
)

// files holds the text of each file. All but config.yaml are drop-ins.
type files map[string]string

// convert returns the result on one line, and what was left out.
func (f files) convert(t *testing.T) (result, omitted string, err error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for name, text := range f {
		if name != "config.yaml" {
			name = filepath.Join("config.yaml.d", name)
		}
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	cfg, omissions, err := Import("config.yaml", (*config.Config).Validate)
	if err != nil {
		return "", "", err
	}
	text, err := configfile.Marshal(cfg, "")
	return strings.Join(strings.Fields(string(text)), " "), strings.Join(omissions, "\n"), err
}

func TestK3s(t *testing.T) {
	// A part that begins with an exclamation mark must be absent.
	for _, c := range []struct {
		name            string
		files           files
		result, omitted []string
	}{
		{"the defaults", files{"config.yaml": "cluster-init: true"},
			[]string{
				"bindAddress: 0.0.0.0", "serviceCIDRs: - 10.43.0.0/16", "podCIDRs: - 10.42.0.0/16", "with: - node-loadbalancer b",
				"builtin: - coredns - local-storage - metrics-server - kube-proxy - flannel",
			},
			[]string{"the agent", "Traefik", "NetworkPolicies", "Helm controller", "!cluster-init"}},
		{"the defaults of IPv6", files{"config.yaml": "node-ip: fd00::1,192.0.2.1"},
			[]string{"fd00:42::/56", "fd00:43::/112", "advertiseAddress: fd00::1"}, []string{"node-ip"}},
		{"the external address is advertised", files{"config.yaml": "node-ip: 192.0.2.1\nnode-external-ip: [192.0.2.2]"},
			[]string{"advertiseAddress: 192.0.2.2"}, nil},
		{"drop-ins in the order of their names", files{
			"config.yaml": "tls-san: gone.test\ncluster-domain: old.test",
			"10.yaml":     "tls-san: a.test\ncluster-domain+: new.test",
			"9.YML":       "tls-san+: [b.test, 'c.test, no_name']\ncluster-domain+: []\nnode-label: a=b",
			"empty.yaml":  "# nothing\n", "notes.txt": "tls-san: no.test", "folder.yaml/inner.yaml": "tls-san: no.test",
		}, []string{"tlsSANs: - a.test - b.test - c.test s", "clusterDomain: new.test"},
			[]string{`config.yaml.d/9.YML:1: tls-san: tlsSANs: "no_name"`, "config.yaml.d/9.YML:3: node-label: this configures the node"}},
		{"drop-ins alone", files{"a.yaml": "https-listen-port: '7443'"}, []string{"securePort: 7443"}, nil},
		{"an empty list replaces", files{"config.yaml": "disable: [coredns]\ntls-san: a.test", "a.yaml": "disable: []\ntls-san:"},
			[]string{"coredns", "!tlsSANs"}, nil},
		{"ranges", files{"config.yaml": "cluster-cidr: 10.1.0.0/16,fd00:1::/56\nservice-cidr: [10.2.0.0/16, 'fd00:2::/112']\ncluster-dns: 10.2.0.10"},
			[]string{"podCIDRs: - 10.1.0.0/16 - fd00:1::/56", "serviceCIDRs: - 10.2.0.0/16 - fd00:2::/112"}, []string{"!cluster-dns"}},
		{"a bad range", files{"config.yaml": "cluster-cidr: wide\ncluster-dns: 10.43.0.53"},
			[]string{"10.42.0.0/16"}, []string{"config.yaml:1: cluster-cidr", "config.yaml:2: cluster-dns"}},
		{"all is disabled", files{"config.yaml": `disable: ["traefik, servicelb", coredns, local-storage, metrics-server, mine]
flannel-backend: none
disable-kube-proxy: yes
disable-scheduler: "true"
disable-controller-manager: true
disable-agent: true
disable-network-policy: true
disable-helm-controller: true
disable-cloud-controller: true
disable-etcd: true
disable-apiserver: false`}, []string{"without: - controllers - scheduler", "!addons", "!with:"},
			[]string{"disable mine", "disable-etcd", "!by default", "!disable-apiserver", "!cloud", "!flannel"}},
		{"a switch that is none", files{"config.yaml": "disable-scheduler: maybe\nflannel-backend: wireguard-native\negress-selector-mode: cluster"},
			[]string{"!without", "- tunnel", "- flannel"}, []string{"disable-scheduler: want true or false", "encrypts nothing"}},
		{"flags", files{
			"config.yaml": "kube-apiserver-arg: api-audiences=a,b\nkube-scheduler-arg: [gone=1]\netcd-arg: [a: b]",
			"a.yaml":      "kube-apiserver-arg+: [--profiling, enable-admission-plugins+=AlwaysPullImages, authorization-mode+=Webhook]\nkube-scheduler-arg: v=02",
		}, []string{"apiserver: args: - api-audiences=a,b - profiling=true - enable-admission-plugins=AlwaysPullImages s", "scheduler: args: - v=02", "!gone"},
			[]string{"a.yaml:1: kube-apiserver-arg.authorization-mode: this adds", "config.yaml:3: etcd-arg: want text"}},
		{"snapshots", files{"config.yaml": "etcd-snapshot-retention: 3\netcd-snapshot-dir: /backup\netcd-disable-snapshots: on"},
			[]string{"interval: 0s keep: 3 directory: /backup"}, nil},
		{"an external etcd", files{"config.yaml": "datastore-endpoint: https://a:2379,https://b:2379\ndatastore-cafile: /ca\netcd-snapshot-retention: 3\netcd-snapshot-dir: /backup"},
			[]string{"servers: - https://a:2379 - https://b:2379 caFile: /ca", "!snapshots"}, []string{"etcd-snapshot-retention", "etcd-snapshot-dir"}},
		{"secrets", files{"config.yaml": `token: hunter2
agent-token: hunter2
datastore-endpoint: postgres://k3s:hunter2@db/k3s
etcd-s3-secret-key: hunter2
vpn-auth: name=tailscale,joinKey=hunter2
kube-apiserver-arg: [password hunter2]`}, []string{"!hunter2", "!servers"}, []string{"!hunter2", "1: token", "run kine", "vpn-auth: master has no such setting"}},
		{"a password for etcd", files{"config.yaml": "datastore-endpoint: https://k3s:hunter2@db"}, []string{"!hunter2"}, []string{"!hunter2", "datastore-endpoint"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			result, omitted, err := c.files.convert(t)
			if err != nil {
				t.Fatal(err)
			}
			for text, parts := range map[string][]string{result: c.result, omitted: c.omitted} {
				for _, part := range parts {
					if sought, absent := strings.CutPrefix(part, "!"); strings.Contains(text, sought) == absent {
						t.Errorf("want %q in:\n%s", part, text)
					}
				}
			}
		})
	}
}

func TestRefusedFiles(t *testing.T) {
	const cluster = "apiVersion: kubeadm.k8s.io/%s\nkind: ClusterConfiguration\n"
	many := files{}
	for i := range maxDropIns + 1 {
		many[fmt.Sprint(i, ".yaml")] = ""
	}
	for want, given := range map[string]files{
		`config.yaml:1: master does not know the apiVersion "kubeadm.k8s.io/v1beta5"`: {"config.yaml": fmt.Sprintf(cluster, "v1beta5")},
		`config.yaml:4: master does not know the apiVersion "kubeadm.k8s.io/v1beta2"`: {
			"config.yaml": fmt.Sprintf(cluster, "v1beta4") + "---\napiVersion: kubeadm.k8s.io/v1beta2\nkind: InitConfiguration",
		},
		"config.yaml: no such file":   {"notes.txt": ""},
		"and it holds 0":              {"config.yaml": "name: another program's file"},
		"a.yaml:1: want a mapping":    {"config.yaml": "token: a", "a.yaml": "token:hunter2"},
		"a.yaml:3: a second document": {"a.yaml": "token: a\n---\ntoken: b"},
		`"token" is repeated`:         {"a.yaml": "token: a\ntoken: b"},
		"more than 100 drop-ins":      many,
		"more than 500 settings":      {"config.yaml": "tls-san: [" + strings.Repeat("a,", 501) + "]"},
	} {
		if _, _, err := given.convert(t); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
