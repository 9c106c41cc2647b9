package noproxy

import (
	"net/netip"
	"slices"
)

// rangesWithout returns ranges that hold every IP address but the given ones. NO_PROXY
// has no syntax for an exception.
func rangesWithout(holes []netip.Addr) []string {
	return slices.Concat(subtract(netip.PrefixFrom(netip.IPv4Unspecified(), 0), holes), subtract(netip.PrefixFrom(netip.IPv6Unspecified(), 0), holes))
}

func subtract(whole netip.Prefix, holes []netip.Addr) []string {
	switch {
	case !slices.ContainsFunc(holes, whole.Contains):
		return []string{whole.String()}
	case whole.IsSingleIP():
		return nil
	}
	bits, bytes := whole.Bits(), whole.Addr().AsSlice()
	bytes[bits/8] |= 0x80 >> (bits % 8)
	upper, _ := netip.AddrFromSlice(bytes)
	return slices.Concat(subtract(netip.PrefixFrom(whole.Addr(), bits+1), holes), subtract(netip.PrefixFrom(upper, bits+1), holes))
}
