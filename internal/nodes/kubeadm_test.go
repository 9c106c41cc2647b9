package nodes

import (
	"net/netip"
	"strings"
	"testing"
)

func TestUsersEditsToTheKubeletConfigurationStay(t *testing.T) {
	kubelet := Cluster{Domain: "lab.internal"}.documents(netip.MustParseAddr("10.96.0.10"))[2]
	fresh, err := kubelet.update("")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		name, current string
		want          []string
	}{
		{"a comment", "# ours\n" + fresh, []string{"# ours\n" + fresh}},
		{"Windows line ends", strings.ReplaceAll(fresh, "\n", "\r\n"), []string{"cgroupDriver: systemd\r\n"}},
		{"own fields", "maxPods: 250\ncgroupDriver: cgroupfs\nauthentication: {webhook: {cacheTTL: 1s}}",
			[]string{"maxPods: 250", "cgroupDriver: cgroupfs", "cacheTTL: 1s", "clientCAFile: /etc/kubernetes/pki/ca.crt", "serverTLSBootstrap: true"}},
		{"another domain", "clusterDomain: old\nclusterDNS: [10.0.0.10]", []string{"clusterDomain: lab.internal", "clusterDNS:\n- 10.96.0.10\ncl"}},
	} {
		got, err := kubelet.update(c.current)
		for _, want := range c.want {
			if err != nil || !strings.Contains(got, want) {
				t.Errorf("%s: %q is missing (%v) from:\n%s", c.name, want, err, got)
			}
		}
	}
	for _, broken := range []string{"maxPods: [", "- a list", "text"} {
		if got, err := kubelet.update(broken); err == nil {
			t.Errorf("%q would be replaced by:\n%s", broken, got)
		}
	}
}
