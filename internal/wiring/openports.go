package wiring

import (
	"net/netip"
	"slices"
)

// OpenPorts returns the addresses on which the process listens, by the settings that choose their ports.
func (s *Spec) OpenPorts() map[string]netip.AddrPort {
	metadata, _ := s.Dir.ReadMetadata() // an unreadable record counts as a single master's
	ports := map[string]netip.AddrPort{}
	for _, l := range slices.Concat(s.listeners()) {
		if l.used && (l.setting != "etcd.peerPort" || metadata.Membership.Clustered) {
			ports[l.setting] = netip.AddrPortFrom(s.Peer.Listen.Addr(), uint16(l.port))
		}
	}
	return ports
}
