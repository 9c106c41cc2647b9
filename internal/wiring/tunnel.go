package wiring

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"

	"github.com/master/master/internal/components"
	"github.com/master/master/internal/components/addons"
	"github.com/master/master/internal/components/apiserver"
	"github.com/master/master/internal/components/tunnel"
	"github.com/master/master/internal/kube/egress"
	"github.com/master/master/pkg/config"
)

// RunsTunnel reports whether the process runs the tunnel.
func (s *Spec) RunsTunnel() bool { return s.Runs(tunnel.Name) }

// TunnelPort is the port on which the tunnel listens for agents, if it runs.
func (s *Spec) TunnelPort() int { return tunnel.Port(s.Config.Tunnel, peerPort(s.Config)) }

func newTunnel(s *Spec) components.Component {
	cfg := s.Config
	hosts := s.Hosts
	if host, _, err := net.SplitHostPort(cfg.Tunnel.Endpoint); err == nil {
		hosts = append(slices.Clone(hosts), host)
	}
	c := tunnel.New(tunnel.Options{Tunnel: cfg.Tunnel, Origins: cfg.Origin, Dir: s.Dir, BindAddress: cfg.BindAddress, PeerPort: peerPort(cfg), Hosts: hosts})
	c.Section, c.DependsOn = "tunnel", []string{apiserver.Name}
	return c
}

// implyTunnelAgent adds the agent's manifest, and the component that applies it, to a
// configuration that asks for the tunnel.
func implyTunnelAgent(cfg *config.Config) {
	if !slices.Contains(slices.Concat(cfg.Components, cfg.With), tunnel.Name) || slices.Contains(cfg.Without, tunnel.Name) {
		return
	}
	if !slices.Contains(cfg.Addons.Builtin, egress.AgentName) {
		cfg.Addons.Builtin = append(slices.Clone(cfg.Addons.Builtin), egress.AgentName)
	}
	if !slices.Contains(cfg.Without, addons.Name) {
		cfg.With = append(slices.Clone(cfg.With), addons.Name)
	}
}

// resolveTunnelEndpoint fills in the address that agents dial. It is stored in the
// configuration, because a split addons unit could not derive it.
func resolveTunnelEndpoint(s *Spec) {
	if endpoint, err := url.Parse(s.EndpointURL); err == nil && appliesTunnelAgent(s.Config) {
		s.Config.Tunnel.Endpoint = cmp.Or(s.Config.Tunnel.Endpoint, net.JoinHostPort(endpoint.Hostname(), strconv.Itoa(s.TunnelPort())))
	}
}

func appliesTunnelAgent(cfg *config.Config) bool {
	return slices.Contains(cfg.Addons.Builtin, egress.AgentName)
}

// addonsAlsoRead lists the other components' sections that the addons component reads.
func addonsAlsoRead(cfg *config.Config) []string {
	if appliesTunnelAgent(cfg) {
		return []string{"tunnel"}
	}
	return nil
}

// checkTunnel reports the settings that cannot go with the tunnel.
func checkTunnel(s *Spec) error {
	if !s.RunsTunnel() {
		return nil
	}
	if !s.RunsAPIServer() {
		return errors.New("tunnel serves only the API server of its own process; add `api`, or run tunnel on the masters instead")
	}
	if arg, _ := s.Config.APIServer.Args.Last("egress-selector-config-file"); arg.Value != "" {
		return fmt.Errorf("%s: %s: the tunnel component sets the API server's egress itself; remove this flag, or do not run tunnel", arg.Origin, arg)
	}
	return nil
}
