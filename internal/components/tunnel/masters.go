package tunnel

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/master/master/pkg/config"
)

// Port returns the port on which a master listens for agents. The default is upstream's
// for the standard peer port, and moves with the peer port. So masters can share a host,
// and each can tell the others' ports from etcd's list of members.
func Port(settings config.Tunnel, peerPort uint16) int {
	const standardPort, standardPeerPort, spread = 8132, 2380, 1000
	return cmp.Or(settings.Port, standardPort+((int(peerPort)-standardPeerPort)%spread+spread)%spread)
}

// masters describes the tunnels of a cluster.
type masters struct {
	// count includes this master.
	count int
	// addresses are those of the other tunnels, and perhaps of this one.
	addresses []string
}

// masters returns the configured tunnels, or else one for each etcd member that votes.
func (o Options) masters() (masters, error) {
	if len(o.Servers) > 0 {
		return masters{count: len(o.Servers), addresses: o.Servers}, nil
	}
	metadata, err := o.Dir.ReadMetadata()
	if err != nil {
		return masters{}, err
	}
	var addresses []string
	for _, peerURL := range metadata.Membership.Peers {
		peer, err := netip.ParseAddrPort(strings.TrimPrefix(peerURL, "https://"))
		if err != nil {
			return masters{}, fmt.Errorf("the etcd member at %s has no IP address and port; list the masters in tunnel.servers", peerURL)
		}
		addresses = append(addresses, netip.AddrPortFrom(peer.Addr(), uint16(Port(o.Tunnel, peer.Port()))).String())
	}
	slices.Sort(addresses)
	return masters{count: len(addresses) + 1, addresses: addresses}, nil
}
