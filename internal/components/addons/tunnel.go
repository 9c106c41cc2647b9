package addons

import (
	"net"

	"github.com/master/master/pkg/config"
)

// TunnelEndpoint is the HOST:PORT that the tunnel's agents dial. It is empty unless their
// manifest is applied.
type TunnelEndpoint string

// Host returns the endpoint's name or IP address.
func (e TunnelEndpoint) Host() (string, error) {
	host, _, err := net.SplitHostPort(string(e))
	return host, err
}

// Port returns the endpoint's port.
func (e TunnelEndpoint) Port() (string, error) {
	_, port, err := net.SplitHostPort(string(e))
	return port, err
}

func (o Options) tunnelSettings() config.Args {
	if o.Tunnel == "" {
		return nil
	}
	return config.Args{o.Origins.Arg("tunnel-endpoint", string(o.Tunnel), "tunnel.endpoint")}
}
