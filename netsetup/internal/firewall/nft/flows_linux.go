package nft

import (
	"encoding/binary"
	"net/netip"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// A flow's key is its address, and then its protocol and its port in four bytes each.
const afterAddress = 8

// encodeCount numbers its registers as the kernel reports them: those of 16 bytes from 1, and those of 4 from 8.
func encodeCount(line chains.Line) []expr.Any {
	set := line.Set
	update := &expr.Dynset{SrcRegKey: reg, SetName: set.Name(), Operation: unix.NFT_DYNSET_OP_UPDATE, Exprs: []expr.Any{&expr.Counter{}}}
	if set.Total {
		return []expr.Any{meta(expr.MetaKeyL4PROTO), update}
	}
	var protoReg, portReg uint32 = unix.NFT_REG32_01, unix.NFT_REG32_02
	if set.Family == ruleset.IPv6 {
		protoReg = unix.NFT_REG_2
		portReg = unix.NFT_REG32_05
	}
	field := ruleset.To
	port := []expr.Any{&expr.Payload{DestRegister: portReg, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}}
	if set.Redirected {
		field = ruleset.OriginalTo
	}
	if set.BySource() {
		field = ruleset.From
	}
	switch {
	case line.Protocol() == 0:
		port = append(port, &expr.Bitwise{SourceRegister: portReg, DestRegister: portReg, Len: 2, Mask: []byte{0, 0}, Xor: []byte{0, 0}})
	case set.Redirected:
		port = []expr.Any{&expr.Ct{Key: expr.CtKeyPROTODST, Register: portReg}}
	}
	load := []expr.Any{loadAddress(field, set.Family == ruleset.IPv6), &expr.Meta{Key: expr.MetaKeyL4PROTO, Register: protoReg}}
	return append(append(load, port...), update)
}

// Flows reads and trims the sets of denied flows.
type Flows struct{ Conn *nfnetlink.Conn }

// Read gives the packets of each member.
func (f Flows) Read(set ruleset.FlowSet) (map[ruleset.FlowKey]uint64, error) {
	counts := map[ruleset.FlowKey]uint64{}
	return counts, eachElementWhole(f.Conn, set.Name(), func(element bound, fields nfnetlink.Attrs) {
		var key ruleset.FlowKey
		if at := len(element.key) - afterAddress; at > 0 {
			key.Addr, _ = netip.AddrFromSlice(element.key[:at])
			key.Proto = profile.Protocol(element.key[at])
			key.Port = binary.BigEndian.Uint16(element.key[at+4:])
		}
		packets := fields.Nested(unix.NFTA_SET_ELEM_EXPR).Nested(unix.NFTA_EXPR_DATA).Number(unix.NFTA_COUNTER_PACKETS)
		if set.Total {
			packets += counts[key]
		}
		counts[key] = packets // a set that grows meanwhile can list a member twice
	})
}

// Delete takes members out.
func (f Flows) Delete(set ruleset.FlowSet, keys []ruleset.FlowKey) error {
	members := make([]bound, len(keys))
	for i, key := range keys {
		members[i].key = append(key.Addr.AsSlice(), byte(key.Proto), 0, 0, 0, byte(key.Port>>8), byte(key.Port), 0, 0)
	}
	return f.Conn.Commit(elements(unix.NFT_MSG_DELSETELEM, 0, set.Name(), members))
}
