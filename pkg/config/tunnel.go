package config

import (
	"fmt"
	"net"
	"slices"
	"strconv"
)

// Tunnel configures the tunnel, through which the API server reaches nodes, pods and Services.
type Tunnel struct {
	// Port is where the tunnel listens for agents, on the process's bind address. Zero
	// means 8132, or a port that is derived from another etcd peer port.
	Port int `yaml:"port,omitempty"`
	// Endpoint is the HOST:PORT that agents dial. Empty means the host of the cluster's
	// endpoint, and the tunnel's port.
	Endpoint string `yaml:"endpoint,omitempty"`
	// Servers is the HOST:PORT of every master's tunnel, this one's included. Empty means
	// one for each member of the embedded etcd.
	Servers []string `yaml:"servers,omitempty"`
}

func (v *validator) tunnel() {
	tunnel := v.cfg.Tunnel
	v.check(tunnel.Port == 0 || isPort(tunnel.Port), "tunnel.port", fmt.Sprintf("want a port from 1 to 65535, not %d", tunnel.Port))
	v.check(tunnel.Endpoint == "" || isHostAndPort(tunnel.Endpoint), "tunnel.endpoint", fmt.Sprintf("want HOST:PORT with no scheme, not %q", tunnel.Endpoint))
	for i, server := range tunnel.Servers {
		v.check(isHostAndPort(server), "tunnel.servers", fmt.Sprintf("want HOST:PORT with no scheme, not %q", server))
		v.check(!slices.Contains(tunnel.Servers[:i], server), "tunnel.servers", fmt.Sprintf("%q is listed twice; name each master once", server))
	}
}

func isHostAndPort(address string) bool {
	host, portText, err := net.SplitHostPort(address)
	port, _ := strconv.Atoi(portText)
	return err == nil && isHost(host) && isPort(port) && portText == strconv.Itoa(port)
}
