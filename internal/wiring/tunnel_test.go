package wiring

import (
	"strings"
	"testing"

	"github.com/master/master/internal/storage/datadir"
)

func TestTunnelBringsItsAgent(t *testing.T) {
	for _, c := range []struct{ settings, components, endpoint string }{
		{"with: [tunnel]", "etcd apiserver controllers scheduler addons tunnel", "127.0.0.1:8132"},
		{"components: [api, tunnel]\nsecurePort: 6450", "etcd apiserver addons tunnel", "127.0.0.1:8139"},
		{"components: [api, tunnel]\nwithout: [addons]\nendpoint: '[fd00::1]:443'", "etcd apiserver tunnel", "[fd00::1]:8132"},
		{"components: [api, tunnel]\ntunnel: {port: 9000}\nendpoint: k8s.example.com", "etcd apiserver addons tunnel", "k8s.example.com:9000"},
		{"components: [api, tunnel]\ntunnel: {endpoint: 'agents.example.com:443'}", "etcd apiserver addons tunnel", "agents.example.com:443"},
		{"components: [api, tunnel]\nwithout: [tunnel]", "etcd apiserver", ""},
	} {
		s := resolve(t, load(t, c.settings))
		if got, endpoint := strings.Join(s.Components.Names(), " "), string(AddonsOptions(s).Tunnel); got != c.components || endpoint != c.endpoint {
			t.Errorf("%q runs %q, and agents dial %q", c.settings, got, endpoint)
		}
	}
}

func TestRefusedTunnels(t *testing.T) {
	for settings, want := range map[string]string{
		otherAPI: "only the API server of its own process",
		"apiserver: {args: {egress-selector-config-file: /egress.yaml}}": "remove this flag, or do not run tunnel",
		"statusPort: 8132":                              "tunnel.port is 8132, and so is statusPort",
		"tunnel: {port: 2380}":                          "and so is etcd.peerPort",
		"tunnel: {port: 70000}":                         "tunnel.port: want a port",
		"tunnel: {endpoint: agents.example.com}":        "tunnel.endpoint: want HOST:PORT",
		`tunnel: {endpoint: 'a" b:1'}`:                  "tunnel.endpoint: want HOST:PORT",
		"tunnel: {servers: ['https://a.example:8132']}": "tunnel.servers: want HOST:PORT",
		"tunnel: {servers: ['a:8132', 'a:8132']}":       "listed twice",
	} {
		if _, err := Resolve(load(t, "with: [tunnel]\n"+settings), datadir.Dir(t.TempDir()), Extensions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gets %v, want %q", settings, err, want)
		}
	}
}
