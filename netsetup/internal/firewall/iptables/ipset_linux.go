package iptables

import (
	"cmp"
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

// This file keeps our ipsets. It does without vishvananda/netlink's functions, which send each member alone.

// ipsetRequest speaks the oldest protocol that kernels take. Without NLM_F_EXCL, what is done already is no error.
func ipsetRequest(command, flags uint16, set string, attrs ...nfnetlink.Attr) nfnetlink.Message {
	const protocol = 6
	head := []nfnetlink.Attr{nfnetlink.Bytes(nl.IPSET_ATTR_PROTOCOL, []byte{protocol})}
	if set != "" {
		head = append(head, nfnetlink.Text(nl.IPSET_ATTR_SETNAME, SetPrefix+set))
	}
	return nfnetlink.IPSetRequest(command, flags, append(head, attrs...)...)
}

func bigEndian(kind uint16, value uint32) nfnetlink.Attr {
	return nfnetlink.Number(kind|unix.NLA_F_NET_BYTEORDER, value)
}

// ipset describes one. Its revision is the oldest that has its options.
type ipset struct {
	name, kind string
	revision   byte
	family     ruleset.Family
	options    []nfnetlink.Attr
	// buckets is for a set that packets fill, since the kernel cannot resize one for a packet.
	buckets uint32
}

func setsOf(rules *ruleset.Ruleset) (sets []ipset) {
	for _, set := range rules.HostSets() {
		sets = append(sets, ipset{name: set.Name(), kind: "hash:ip", family: set.Family})
	}
	for _, set := range rules.FlowSets() {
		sets = append(sets, flowIPSet(set))
	}
	return sets
}

// createSets makes those of the rules' sets that are missing.
func createSets(rules *ruleset.Ruleset) error {
	socket, err := nfnetlink.Open()
	if err != nil {
		return err
	}
	defer socket.Close()
	for _, set := range setsOf(rules) {
		family := byte(unix.NFPROTO_IPV4)
		if set.family == ruleset.IPv6 {
			family = unix.NFPROTO_IPV6
		}
		const firstBuckets = 64 // a set grows as it fills
		err := socket.Execute(ipsetRequest(nl.IPSET_CMD_CREATE, 0, set.name,
			nfnetlink.Text(nl.IPSET_ATTR_TYPENAME, set.kind),
			nfnetlink.Bytes(nl.IPSET_ATTR_REVISION, []byte{set.revision}),
			nfnetlink.Bytes(nl.IPSET_ATTR_FAMILY, []byte{family}),
			nfnetlink.Nested(nl.IPSET_ATTR_DATA, append(set.options, bigEndian(nl.IPSET_ATTR_HASHSIZE, max(firstBuckets, set.buckets)))...)))
		if err != nil {
			module := "ip_set_" + strings.NewReplacer(":", "_", ",", "").Replace(set.kind)
			return kmod.Explain(errors.Wrap(err, "creating an ipset"), []string{"ip_set", module})
		}
	}
	for _, set := range rules.FlowSets() {
		if set.Total {
			err = cmp.Or(err, Flows{socket}.addHalves(set))
		}
	}
	return err
}

// destroySets removes our sets but for those to keep. One that the other variant's rules test stays, and goes with them.
func destroySets(keep []ipset) {
	socket, err := nfnetlink.Open()
	if err != nil {
		return
	}
	defer socket.Close()
	var strays []string
	const listSetName = 1 << 1
	namesOnly := bigEndian(nl.IPSET_ATTR_FLAGS, listSetName)
	_ = socket.Get(ipsetRequest(nl.IPSET_CMD_LIST, unix.NLM_F_DUMP, "", namesOnly), func(r nfnetlink.Reply) { // a kernel without ipset has none
		name, ours := strings.CutPrefix(r.Attrs.Text(nl.IPSET_ATTR_SETNAME), SetPrefix)
		if ours && !slices.ContainsFunc(keep, func(set ipset) bool { return set.name == name }) {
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

// usesSets reports whether some rule of ours may test a set.
func (s state) usesSets() bool {
	for _, family := range s {
		for _, t := range family {
			for name := range t.chains {
				if name == ChainPrefix+hooks[ruleset.Answers].chain || strings.HasPrefix(name, ChainPrefix+"flows-") {
					return true
				}
			}
		}
	}
	return false
}

// Members reads and writes the members of the sets for hosts.
type Members struct{ Socket *nfnetlink.Socket }

// List gives those of a set.
func (m Members) List(set string) (members []netip.Addr, _ error) {
	err := eachEntry(m.Socket, set, func(addr netip.Addr, _ nfnetlink.Attrs) { members = append(members, addr) })
	return members, err
}

func eachEntry(socket *nfnetlink.Socket, set string, visit func(netip.Addr, nfnetlink.Attrs)) error {
	return socket.Get(ipsetRequest(nl.IPSET_CMD_LIST, unix.NLM_F_DUMP, set), func(r nfnetlink.Reply) {
		for _, entry := range r.Attrs.Nested(nl.IPSET_ATTR_ADT) {
			fields := nfnetlink.Decode(entry.Data)
			for _, value := range fields.Nested(nl.IPSET_ATTR_IP) {
				if addr, ok := netip.AddrFromSlice(value.Data); ok {
					visit(addr, fields)
				}
			}
		}
	})
}

// Add puts addresses in sets, whether or not they are there.
func (m Members) Add(bySet map[string][]netip.Addr) error { return m.change(nl.IPSET_CMD_ADD, bySet) }

// Delete takes members out of sets.
func (m Members) Delete(bySet map[string][]netip.Addr) error {
	return m.change(nl.IPSET_CMD_DEL, bySet)
}

func (m Members) change(command uint16, bySet map[string][]netip.Addr) error {
	var messages []nfnetlink.Message
	for set, addresses := range bySet {
		entries := make([]nfnetlink.Attr, len(addresses))
		for i, addr := range addresses {
			entries[i] = entry(addr)
		}
		messages = append(messages, listRequests(command, set, entries)...)
	}
	return m.Socket.SendAll(messages)
}

func entry(addr netip.Addr, more ...nfnetlink.Attr) nfnetlink.Attr {
	kind := uint16(nl.IPSET_ATTR_IPADDR_IPV4)
	if addr.Is6() {
		kind = nl.IPSET_ATTR_IPADDR_IPV6
	}
	value := nfnetlink.Bytes(kind|unix.NLA_F_NET_BYTEORDER, addr.AsSlice())
	return nfnetlink.Nested(nl.IPSET_ATTR_DATA, append(more, nfnetlink.Nested(nl.IPSET_ATTR_IP, value))...)
}

func listRequests(command uint16, set string, entries []nfnetlink.Attr) (messages []nfnetlink.Message) {
	const perMessage = 1000
	for chunk := range slices.Chunk(entries, perMessage) {
		// The kernel takes a list only with a line number to report errors by.
		messages = append(messages, ipsetRequest(command, 0, set, nfnetlink.Number(nl.IPSET_ATTR_LINENO, 0), nfnetlink.Nested(nl.IPSET_ATTR_ADT, chunk...)))
	}
	return messages
}
