package wiring

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/etcd"
	"github.com/master/master/internal/migration/units"
	"github.com/master/master/internal/storage/datadir"
	"github.com/master/master/internal/storage/membership"
	"github.com/master/master/pkg/config"
)

// The functions in this file are for a master whose etcd or API server runs in a split
// unit. Such a master keeps the cluster's keys. Its configuration says only that it runs
// without the component, and the unit's record says where the component is.

// Units holds the records of the master's split units.
func (s *Spec) Units() units.Store { return units.Store(s.PKI()) }

// useUnits points the spec at the units that stand in for etcd and the API server.
func (s *Spec) useUnits() error {
	cfg := s.Config
	without := ExpandNames(cfg, cfg.Without)
	lacksEtcd, lacksAPI := slices.Contains(without, etcd.Name) && len(cfg.Etcd.Servers) == 0, slices.Contains(without, apiserver.Name)
	if cfg.Kubeconfig != "" || !lacksEtcd && !lacksAPI {
		return nil
	}
	recorded, err := s.Units().List()
	if found := recorded.Of(etcd.Name); lacksEtcd && len(found) > 0 {
		client := membership.UnitClient(s.PKI(), found[0].URL)
		s.etcdUnit, cfg.Etcd.Servers = found[0].Name, client.Servers
		cfg.Etcd.CAFile, cfg.Etcd.CertFile, cfg.Etcd.KeyFile = config.Path(client.CAFile), config.Path(client.CertFile), config.Path(client.KeyFile)
	}
	s.splitAPI = lacksAPI && len(recorded.Of(apiserver.Name)) > 0
	if lacksEtcd && s.etcdUnit == "" || lacksAPI && !s.splitAPI {
		return err // a damaged record may be the missing one
	}
	return nil
}

// validate checks the configuration. The settings of the embedded etcd stay valid while it
// runs in a unit, because it may fold back.
func (s *Spec) validate() error {
	cfg := *s.Config
	if s.UsesEtcdUnit() {
		cfg.Etcd = s.Given.Etcd
	}
	return cfg.Validate()
}

// UsesEtcdUnit reports whether the master's etcd runs in a split unit.
func (s *Spec) UsesEtcdUnit() bool { return s.etcdUnit != "" }

// UsesAPIServerUnit reports whether the master's API server runs in a split unit.
func (s *Spec) UsesAPIServerUnit() bool { return s.splitAPI }

// HasOtherAPIServers reports whether the configuration and the data directory show that
// another API server may answer in the place of this process's.
func (s *Spec) HasOtherAPIServers() bool {
	if !s.OwnsEtcd() {
		// Servers that share a datastore and a host look like one in the cluster's own list.
		// They can only be behind a load balancer on another port.
		return !strings.HasSuffix(s.EndpointURL, fmt.Sprint(":", s.Config.SecurePort))
	}
	metadata, _ := s.Dir.ReadMetadata() // the claim reports unreadable metadata
	recorded, _ := s.Units().List()     // the status reports a damaged record
	// The peer port is also open while etcd moves to a unit, which is no other master.
	return s.splitAPI || metadata.Membership.Clustered && len(recorded.Of(etcd.Name)) == 0
}

// IsOnlyAPIServer reports whether every request to the cluster passes through this process.
func (s *Spec) IsOnlyAPIServer() bool {
	if !s.RunsAPIServer() || !s.RunsEtcd() {
		return false
	}
	metadata, metadataErr := s.Dir.ReadMetadata()
	recorded, err := s.Units().List()
	return metadataErr == nil && err == nil && !metadata.Membership.Clustered && len(recorded.Of(apiserver.Name)) == 0
}

// OwnsEtcd reports whether the cluster's etcd is this process's, embedded or in a split unit.
func (s *Spec) OwnsEtcd() bool { return s.RunsEtcd() || s.UsesEtcdUnit() }

// ServerURL is where a process with the cluster's keys calls the API server.
func (s *Spec) ServerURL() string {
	if s.splitAPI {
		return s.EndpointURL
	}
	return s.LocalURL
}

// EtcdClient returns how to reach an etcd outside the process. It has no servers for the embedded one.
func (s *Spec) EtcdClient() datadir.EtcdClient {
	cfg := s.Config
	file := func(flag string, setting config.Path) string {
		arg, _ := cfg.APIServer.Args.Last(flag)
		return cmp.Or(arg.Value, string(setting))
	}
	return datadir.EtcdClient{
		Servers: cfg.Etcd.Servers,
		CAFile:  file("etcd-cafile", cfg.Etcd.CAFile), CertFile: file("etcd-certfile", cfg.Etcd.CertFile), KeyFile: file("etcd-keyfile", cfg.Etcd.KeyFile),
	}
}

// GatewayPort is where a split API server reaches the master's etcd.
func (s *Spec) GatewayPort() int {
	return cmp.Or(s.Config.Etcd.ClientPort, int(peerPort(s.Config))-1)
}

// GatewayURL is the URL of GatewayPort.
func (s *Spec) GatewayURL() string { return HTTPSURL(s.Advertised.String(), s.GatewayPort()) }

// Keeping returns the spec with a component that it would not run, for the time in which that
// component and its unit overlap. The other components use the unit, as the spec says.
func (s *Spec) Keeping(name string) *Spec {
	both := *s
	both.kept = name
	both.Components = slices.DeleteFunc(slices.Clone(s.Catalog), func(c components.Component) bool { return c.Name != name && !s.Runs(c.Name) })
	return &both
}

// WhereEtcdIs returns the spec, changed if need be to use etcd where its data is now. Only a
// reload moves the data, so a start begins with this spec.
func (s *Spec) WhereEtcdIs() (*Spec, error) {
	metadata, _ := s.Dir.ReadMetadata() // the claim reports unreadable metadata
	switch moved := metadata.EtcdUnit != ""; {
	case s.UsesEtcdUnit() && !moved:
		return s.With(etcd.Name)
	case s.RunsEtcd() && moved:
		cfg := *s.Given
		cfg.With = slices.DeleteFunc(ExpandNames(&cfg, cfg.With), func(name string) bool { return name == etcd.Name })
		cfg.Without = append(slices.Clone(cfg.Without), etcd.Name)
		return s.WithConfig(&cfg)
	default:
		return s, nil
	}
}

// LeftBehind describes each split unit that calls an address at which the master no longer answers.
func (s *Spec) LeftBehind() []string {
	recorded, err := s.Units().List()
	var problems []string
	if err != nil {
		problems = append(problems, "split units: "+err.Error())
	}
	if api := recorded.Of(apiserver.Name); s.splitAPI && s.RunsEtcd() && len(api) == 1 && api[0].GatewayURL == "" {
		problems = append(problems, fmt.Sprintf("the unit %s was left behind: it does not use the embedded etcd, which has the master's data; "+
			"stop it, take apiserver out of `without`, and reload", api[0]))
	}
	for _, unit := range recorded {
		called, current := unit.APIServerURL, s.EndpointURL
		if unit.GatewayURL != "" {
			called, current = unit.GatewayURL, s.GatewayURL()
		} else if s.servesAt(called) {
			continue
		}
		if called != "" && called != current {
			problems = append(problems, fmt.Sprintf("the unit %s was left behind: it calls %s, and the address is now %s; split %s again, and run `master retire %s`",
				unit, called, current, unit.Component, unit.Name))
		}
	}
	return problems
}

// servesAt reports whether a URL is one of the addresses of this process's own API server.
func (s *Spec) servesAt(url string) bool {
	everywhere := netip.MustParseAddr(s.Config.BindAddress).IsUnspecified()
	return s.RunsAPIServer() && (url == s.AdvertisedURL || everywhere && url == s.LocalURL)
}
