package scrape

import (
	"strings"
	"testing"
)

func TestKubePrometheusNeedsAddressesThatPodsReach(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:8444":     "--bind-address",
		"[::1]:8444":         "--bind-address",
		"master.test:8444":   "IP:PORT",
		"192.0.2.1:8444":     "ip: 192.0.2.1",
		"[2001:db8::1]:8444": "ip: 2001:db8::1",
	} {
		objects, err := KubePrometheus([]Target{{Address: address, Components: []string{"scheduler"}}}, "name")
		got := string(objects)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gave %s, want %q", address, got, want)
		}
	}
}
