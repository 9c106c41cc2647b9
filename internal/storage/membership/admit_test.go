package membership

import (
	"errors"
	"strings"
	"testing"
)

func TestCheckJoinRequest(t *testing.T) {
	type settings = map[string]string
	const other = "https://192.0.2.2:2380"
	local := Local{
		PeerURL:  "https://192.0.2.1:2380",
		Settings: func() settings { return settings{"endpoint": "", "podCIDRs": "10.244.0.0/16"} },
	}
	for _, c := range []struct {
		name    string
		request JoinRequest
		want    string
		// differs is set if the joining master should be told to change its configuration.
		differs bool
	}{
		{"equal settings", JoinRequest{"b", other, local.Settings()}, "", false},
		{"an IPv6 address", JoinRequest{"b", "https://[2001:db8::2]:2380", nil}, "", false},
		{"another port of the same host", JoinRequest{"b", "https://192.0.2.1:2381", nil}, "", false},
		{"a setting that only one side has", JoinRequest{"b", other, settings{"the Lease of rebalancer": "none"}}, "", false},

		{"no name", JoinRequest{"", other, nil}, "malformed", false},
		{"a name that would corrupt the member list", JoinRequest{"b=x,c", other, nil}, "malformed", false},
		{"plain HTTP", JoinRequest{"b", "http://192.0.2.2:2380", nil}, "malformed", false},
		{"no scheme", JoinRequest{"b", "192.0.2.2:2380", nil}, "malformed", false},
		{"a host name", JoinRequest{"b", "https://b.example:2380", nil}, "malformed", false},
		{"a path", JoinRequest{"b", other + "/x", nil}, "malformed", false},

		{"the same address", JoinRequest{"b", local.PeerURL, nil}, "both masters would listen at 192.0.2.1:2380", true},
		{"loopback on one side", JoinRequest{"b", "https://127.0.0.1:2380", nil}, "cannot reach each other", true},
		{"an empty setting", JoinRequest{"b", other, settings{"podCIDRs": ""}}, "podCIDRs is not set here and 10.244.0.0/16 in the cluster", true},
		{
			"every difference in order", JoinRequest{"b", other, settings{"podCIDRs": "10.0.0.0/16", "endpoint": "lb:443"}},
			"endpoint is lb:443 here and not set in the cluster\npodCIDRs is 10.0.0.0/16 here and 10.244.0.0/16 in the cluster", true,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			err := checkJoinRequest(local, c.request)
			if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
				t.Errorf("the error is %v, want %q", err, c.want)
			}
			if got := errors.As(err, new(differences)); got != c.differs {
				t.Errorf("the error reports differences: %t, want %t", got, c.differs)
			}
		})
	}
}

func TestFreeName(t *testing.T) {
	for _, c := range []struct {
		name    string
		members Members
		want    string
	}{
		{"a free name", Members{up("other")}, "host"},
		{"a taken name", Members{up("host")}, "host-2"},
		{"an unreachable member keeps its name", Members{down("host-2"), up("host")}, "host-3"},
		{"a gap is filled", Members{up("host"), up("host-3")}, "host-2"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := freeName("host", c.members); got != c.want {
				t.Errorf("the name is %q, want %q", got, c.want)
			}
		})
	}
}
