package ruleset

import (
	"net/netip"
	"slices"
)

var (
	// neverLearned has "this network", and the clouds' metadata services that are not on a link-local address.
	neverLearned = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),
		netip.MustParsePrefix("100.100.100.200/32"),     // Alibaba Cloud
		netip.MustParsePrefix("168.63.129.16/32"),       // Azure
		netip.MustParsePrefix("192.0.0.192/32"),         // Oracle Cloud
		netip.MustParsePrefix("fd00:c1::a9fe:a9fe/128"), // Oracle Cloud
		netip.MustParsePrefix("fd00:ec2::/32"),          // AWS
		netip.MustParsePrefix("fd20:ce::254/128"),       // Google Cloud
		netip.MustParsePrefix("fd00:42::42/128"),        // Scaleway
		netip.MustParsePrefix("fd00:a9fe:a9fe::1/128"),  // Akamai
	}
	sharedSpace = netip.MustParsePrefix("100.64.0.0/10")
	nat64       = netip.MustParsePrefix("64:ff9b::/96")
)

// Learnable is false for the addresses that no name and no Service may open.
func Learnable(addr netip.Addr) bool {
	addr = behindNAT64(addr)
	return addr.IsGlobalUnicast() && !slices.ContainsFunc(neverLearned, func(p netip.Prefix) bool { return p.Contains(addr) })
}

// IsPrivate is true for RFC 1918, 100.64.0.0/10 and unique local addresses.
func IsPrivate(addr netip.Addr) bool {
	addr = behindNAT64(addr)
	return addr.IsPrivate() || sharedSpace.Contains(addr)
}

func behindNAT64(addr netip.Addr) netip.Addr {
	if !nat64.Contains(addr) {
		return addr
	}
	return netip.AddrFrom4([4]byte(addr.AsSlice()[12:]))
}
