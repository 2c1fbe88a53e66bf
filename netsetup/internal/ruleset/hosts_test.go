package ruleset

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/podplumb/podplumb/netsetup/profile"
)

func TestWhichAddressesANameMayOpen(t *testing.T) {
	hosts := NewHosts([]profile.Host{"exact.test", "*.wild.test"}, false)
	for _, c := range []struct {
		addresses       string
		exact, wildcard bool
	}{
		{"203.0.113.9 2001:db8::1 64:ff9b::cb00:7109", true, true},
		{"10.0.0.1 172.16.0.1 192.168.0.1 100.64.0.1 fd00::1 64:ff9b::a00:1", true, false},
		{"127.0.0.1 ::1 0.0.0.0 0.1.2.3 :: 224.0.0.1 ff02::1 255.255.255.255 fe80::1", false, false},
		{"169.254.169.254 64:ff9b::a9fe:a9fe fd00:ec2::254 100.100.100.200 168.63.129.16", false, false},
	} {
		for text := range strings.FieldsSeq(c.addresses) {
			addr := netip.MustParseAddr(text)
			if exact, wildcard := hosts.Admits("exact.test", addr), hosts.Admits("a.wild.test", addr); exact != c.exact || wildcard != c.wildcard {
				t.Errorf("%s: by an exact name %t, and by a wildcard %t", addr, exact, wildcard)
			}
		}
	}
}

func TestEachFilterMustListALookUp(t *testing.T) {
	lookups := Lookups{ClusterDomain: "cluster.local", Filters: []Listed{
		{Source: "draft", Audit: true}, {Source: "required", Names: []profile.Host{"*.a.test"}}, {Source: "own", Names: []profile.Host{"x.a.test", "b.test"}},
	}}
	for name, want := range map[string]string{
		"x.a.test": "", "y.a.test": "own", "b.test": "required", "x.a.test.cluster.local": "", "cluster.local.evil.test": "required",
		"1.0.0.10.in-addr.arpa": "", "secret.1.0.0.10.in-addr.arpa": "required", "8.8.8.8.in-addr.arpa": "required",
		strings.Repeat("0.", 30) + "d.f.ip6.arpa": "", strings.Repeat("0.", 31) + "2.ip6.arpa": "required",
	} {
		if got := lookups.RefusedBy(name, func(netip.Addr) bool { return false }); got != want {
			t.Errorf("%s is refused by %q, want %q", name, got, want)
		}
	}
}
