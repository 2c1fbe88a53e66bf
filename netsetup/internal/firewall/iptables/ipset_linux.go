package iptables

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/kmod"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// This file keeps the ipsets for hosts. It does without vishvananda/netlink's functions, which send each member alone.

// ipsetRequest speaks the oldest protocol that kernels take. Without NLM_F_EXCL, what is done already is no error.
func ipsetRequest(command, flags uint16, set string, attrs ...nfnetlink.Attr) nfnetlink.Message {
	const protocol = 6
	head := []nfnetlink.Attr{nfnetlink.Bytes(nl.IPSET_ATTR_PROTOCOL, []byte{protocol})}
	if set != "" {
		head = append(head, nfnetlink.Text(nl.IPSET_ATTR_SETNAME, SetPrefix+set))
	}
	return nfnetlink.IPSetRequest(command, flags, append(head, attrs...)...)
}

// createSets makes those of the sets that are missing.
func createSets(sets []ruleset.HostSet) error {
	socket, err := nfnetlink.Open()
	if err != nil {
		return err
	}
	defer socket.Close()
	for _, set := range sets {
		family := byte(unix.NFPROTO_IPV4)
		if set.Family == ruleset.IPv6 {
			family = unix.NFPROTO_IPV6
		}
		const firstBuckets = 64 // a set grows as it fills
		err := socket.Execute(ipsetRequest(nl.IPSET_CMD_CREATE, 0, set.Name(),
			nfnetlink.Text(nl.IPSET_ATTR_TYPENAME, "hash:ip"),
			nfnetlink.Bytes(nl.IPSET_ATTR_REVISION, []byte{0}),
			nfnetlink.Bytes(nl.IPSET_ATTR_FAMILY, []byte{family}),
			nfnetlink.Nested(nl.IPSET_ATTR_DATA, nfnetlink.Number(nl.IPSET_ATTR_HASHSIZE|unix.NLA_F_NET_BYTEORDER, firstBuckets))))
		if err != nil {
			return kmod.Explain(errors.Wrap(err, "creating an ipset for hosts"), []string{"ip_set", "ip_set_hash_ip"})
		}
	}
	return nil
}

// destroySets removes our sets but for those to keep. One that the other variant's rules test stays, and goes with them.
func destroySets(keep []ruleset.HostSet) {
	socket, err := nfnetlink.Open()
	if err != nil {
		return
	}
	defer socket.Close()
	var strays []string
	const listSetName = 1 << 1
	namesOnly := nfnetlink.Number(nl.IPSET_ATTR_FLAGS|unix.NLA_F_NET_BYTEORDER, listSetName)
	_ = socket.Get(ipsetRequest(nl.IPSET_CMD_LIST, unix.NLM_F_DUMP, "", namesOnly), func(r nfnetlink.Reply) { // a kernel without ipset has none
		name, ours := strings.CutPrefix(r.Attrs.Text(nl.IPSET_ATTR_SETNAME), SetPrefix)
		if ours && !slices.ContainsFunc(keep, func(set ruleset.HostSet) bool { return set.Name() == name }) {
			strays = append(strays, name)
		}
	})
	for _, name := range strays {
		// nf_tables lets go of a deleted rule's set only after a grace period.
		for range 3 {
			if !errors.Is(socket.Execute(ipsetRequest(nl.IPSET_CMD_DESTROY, 0, name)), unix.Errno(nl.IPSET_ERR_BUSY)) {
				break
			}
			nfnetlink.AwaitPackets()
		}
	}
}

// usesSets reports whether some rule of ours tests a set.
func (s state) usesSets() bool {
	for _, family := range s {
		if _, learns := family[mangle].chains[ChainPrefix+hooks[ruleset.Answers].chain]; learns {
			return true
		}
	}
	return false
}

// Members reads and writes the members of the sets for hosts.
type Members struct{ Socket *nfnetlink.Socket }

// List gives those of a set.
func (m Members) List(set string) (members []netip.Addr, _ error) {
	err := m.Socket.Get(ipsetRequest(nl.IPSET_CMD_LIST, unix.NLM_F_DUMP, set), func(r nfnetlink.Reply) {
		for _, entry := range r.Attrs.Nested(nl.IPSET_ATTR_ADT) {
			for _, value := range nfnetlink.Decode(entry.Data).Nested(nl.IPSET_ATTR_IP) {
				if addr, ok := netip.AddrFromSlice(value.Data); ok {
					members = append(members, addr)
				}
			}
		}
	})
	return members, err
}

// Add puts addresses in sets, whether or not they are there.
func (m Members) Add(bySet map[string][]netip.Addr) error { return m.change(nl.IPSET_CMD_ADD, bySet) }

// Delete takes members out of sets.
func (m Members) Delete(bySet map[string][]netip.Addr) error {
	return m.change(nl.IPSET_CMD_DEL, bySet)
}

func (m Members) change(command uint16, bySet map[string][]netip.Addr) error {
	const perMessage = 1000
	var messages []nfnetlink.Message
	for set, addresses := range bySet {
		for chunk := range slices.Chunk(addresses, perMessage) {
			entries := make([]nfnetlink.Attr, len(chunk))
			for i, addr := range chunk {
				kind := uint16(nl.IPSET_ATTR_IPADDR_IPV4)
				if addr.Is6() {
					kind = nl.IPSET_ATTR_IPADDR_IPV6
				}
				value := nfnetlink.Bytes(kind|unix.NLA_F_NET_BYTEORDER, addr.AsSlice())
				entries[i] = nfnetlink.Nested(nl.IPSET_ATTR_DATA, nfnetlink.Nested(nl.IPSET_ATTR_IP, value))
			}
			// The kernel takes a list only with a line number to report errors by.
			messages = append(messages, ipsetRequest(command, 0, set, nfnetlink.Number(nl.IPSET_ATTR_LINENO, 0), nfnetlink.Nested(nl.IPSET_ATTR_ADT, entries...)))
		}
	}
	return m.Socket.SendAll(messages)
}
