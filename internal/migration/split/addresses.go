package split

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// choosePort gives each component a port of its own, so that units can share a host.
func (u *unit) choosePort(usual int) {
	u.StatusPort = cmp.Or(u.StatusPort, usual, u.spec.UnitStatusPort(u.Component))
}

// bindAddress returns loopback if the master listens on loopback, and otherwise
// the wildcard address, because the unit's host may not have the master's address.
func (u *unit) bindAddress() string {
	if netip.MustParseAddr(u.spec.Config.BindAddress).IsLoopback() {
		return "127.0.0.1"
	}
	return "0.0.0.0"
}

// statusAddress returns the status port's address. Unless the unit has an address of
// its own, it assumes that the unit runs on the master's host.
func (u *unit) statusAddress() string {
	host := u.spec.Advertised.String()
	if u.bindAddress() != "0.0.0.0" {
		host = u.bindAddress()
	}
	return net.JoinHostPort(cmp.Or(u.Address, host), strconv.Itoa(u.StatusPort))
}

// chooseAddress settles the address of an etcd or an API server, and reports whether it is the master's.
func (u *unit) chooseAddress() (here bool, err error) {
	master := u.spec.Advertised
	address, err := netip.ParseAddr(cmp.Or(u.Address, master.String()))
	switch address = address.Unmap(); {
	case err != nil || address.IsUnspecified():
		return false, fmt.Errorf("--address: want the IP address of the unit's host, not %q", u.Address)
	case address.IsLoopback() != master.IsLoopback():
		return false, fmt.Errorf("the unit at %s and the master at %s could not reach each other; change --address, or the master's bindAddress", address, master)
	}
	u.Address = address.String()
	return address == master, nil
}

// isOwnHost reports whether a name or an address leads to this host, or to no known one.
func isOwnHost(host string) bool {
	addresses, err := net.LookupIP(host)
	own, _ := net.InterfaceAddrs() // without them, only loopback is recognised
	return err != nil || slices.ContainsFunc(addresses, func(address net.IP) bool {
		return address.IsLoopback() || slices.ContainsFunc(own, func(assigned net.Addr) bool {
			network, ok := assigned.(*net.IPNet)
			return ok && network.IP.Equal(address)
		})
	})
}
