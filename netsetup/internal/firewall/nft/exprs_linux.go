package nft

import (
	"bytes"
	"encoding/binary"
	"math"
	"net"
	"strings"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Every expression works on the first register. NAT keeps its port in the second.
const reg, portReg = 1, 2

// What the libraries have no names for.
const (
	metaSecpath       expr.MetaKey = 25
	routeXfrm         expr.RtKey   = 4
	statusConfirmed                = 1 << 3
	statusSourceNAT                = 1 << 4
	statusDestNAT                  = 1 << 5
	originalDirection              = 0
	replyDirection                 = 1
	flagsOffset                    = 13 // in the TCP header
	syn, rst                       = 2, 4
)

var (
	nfproto   = map[ruleset.Family]byte{ruleset.IPv4: unix.NFPROTO_IPV4, ruleset.IPv6: unix.NFPROTO_IPV6}
	stateBits = map[profile.State]uint32{
		profile.StateNew: expr.CtStateBitNEW, profile.StateEstablished: expr.CtStateBitESTABLISHED,
		profile.StateRelated: expr.CtStateBitRELATED, profile.StateInvalid: expr.CtStateBitINVALID,
		profile.StateUntracked: expr.CtStateBitUNTRACKED,
	}
)

// encodeLine gives a line as the kernel takes it. Write must say the same.
func (t *table) encodeLine(line chains.Line) []expr.Any {
	var exprs []expr.Any
	if line.Family != ruleset.Both {
		exprs = append(exprs, meta(expr.MetaKeyNFPROTO), compare(false, nfproto[line.Family]))
	}
	if protocol := line.Protocol(); protocol != 0 {
		exprs = append(exprs, meta(expr.MetaKeyL4PROTO), compare(false, byte(protocol)))
	}
	for _, test := range line.Tests {
		exprs = append(exprs, t.encodeTest(test)...)
	}
	if line.Origin.Counted() {
		exprs = append(exprs, &expr.Counter{})
	}
	return append(exprs, encodeAction(line)...)
}

func (t *table) encodeTest(test ruleset.Test) []expr.Any {
	switch test.Field {
	case ruleset.From, ruleset.To, ruleset.OriginalTo, ruleset.TranslatedFrom:
		return t.encodeAddresses(test)
	case ruleset.Learned:
		return []expr.Any{loadAddress(ruleset.To, test.Set.Family == ruleset.IPv6), &expr.Lookup{SourceRegister: reg, SetName: test.Set.Name(), Invert: test.Not}}
	case ruleset.In:
		return []expr.Any{meta(expr.MetaKeyIIFNAME), compare(test.Not, interfaceName(test.Interfaces[0])...)}
	case ruleset.Out:
		return []expr.Any{meta(expr.MetaKeyOIFNAME), compare(test.Not, interfaceName(test.Interfaces[0])...)}
	case ruleset.Proto:
		if !test.Not {
			return nil // the line begins with it
		}
		return []expr.Any{meta(expr.MetaKeyL4PROTO), compare(true, byte(test.Protocols[0]))}
	case ruleset.SYN:
		return []expr.Any{transport(flagsOffset, 1), bitwise([]byte{syn | rst}, []byte{0}), compare(false, syn)}
	case ruleset.RST:
		return []expr.Any{transport(flagsOffset, 1), bitwise([]byte{rst}, []byte{0}), compare(false, rst)}
	case ruleset.OriginalPort:
		return []expr.Any{conntrack(expr.CtKeyPROTODST), t.encodeSpans(test, 2)}
	case ruleset.SourcePort:
		return []expr.Any{transport(0, 2), t.encodeSpans(test, 2)}
	case ruleset.Port:
		return []expr.Any{transport(2, 2), t.encodeSpans(test, 2)}
	case ruleset.ICMPType:
		return []expr.Any{transport(0, 1), t.encodeSpans(test, 1)}
	case ruleset.UID:
		return t.encodeOwner(expr.MetaKeySKUID, test)
	case ruleset.GID:
		return t.encodeOwner(expr.MetaKeySKGID, test)
	case ruleset.Mark:
		return encodeMarkTest(meta(expr.MetaKeyMARK), test)
	case ruleset.ConnMark:
		return encodeMarkTest(conntrack(expr.CtKeyMARK), test)
	case ruleset.State:
		var bits uint32
		for _, state := range test.States {
			bits |= stateBits[state]
		}
		return anyBit(conntrack(expr.CtKeySTATE), bits)
	case ruleset.Reply:
		return []expr.Any{conntrack(expr.CtKeyDIRECTION), compare(false, replyDirection)}
	case ruleset.Request:
		return []expr.Any{conntrack(expr.CtKeyDIRECTION), compare(false, originalDirection)}
	case ruleset.First:
		unconfirmed := []expr.Any{conntrack(expr.CtKeySTATUS), bitwise(native(statusConfirmed), native(0)), compare(false, native(0)...)}
		return append(anyBit(conntrack(expr.CtKeySTATE), expr.CtStateBitNEW), unconfirmed...)
	case ruleset.Confirmed:
		return anyBit(conntrack(expr.CtKeySTATUS), statusConfirmed)
	case ruleset.SNATed:
		return anyBit(conntrack(expr.CtKeySTATUS), statusSourceNAT)
	case ruleset.FromLocal:
		return []expr.Any{&expr.Fib{Register: reg, FlagSADDR: true, ResultADDRTYPE: true}, compare(test.Not, native(unix.RTN_LOCAL)...)}
	case ruleset.DNATed:
		return anyBit(conntrack(expr.CtKeySTATUS), statusDestNAT)
	case ruleset.ToLocal:
		return []expr.Any{&expr.Fib{Register: reg, FlagDADDR: true, ResultADDRTYPE: true}, compare(test.Not, native(unix.RTN_LOCAL)...)}
	case ruleset.Socket:
		return []expr.Any{&expr.Socket{Key: expr.SocketKeyTransparent, Register: reg}, compare(false, 1)}
	case ruleset.IPsecIn:
		return []expr.Any{meta(metaSecpath), compare(test.Not, 1)}
	case ruleset.IPsecOut:
		return []expr.Any{&expr.Rt{Register: reg, Key: routeXfrm}, compare(test.Not, 1)}
	}
	panic("nftables has no expression for the field " + test.Field)
}

func (t *table) encodeAddresses(test ruleset.Test) []expr.Any {
	first := test.Addresses[0]
	load := loadAddress(test.Field, first.From().Is6())
	if prefix, ok := first.Prefix(); ok && len(test.Addresses) == 1 && !prefix.IsSingleIP() { // so that `nft list` shows a CIDR
		mask := net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())
		return []expr.Any{load, bitwise(mask, make([]byte, len(mask))), compare(test.Not, prefix.Addr().AsSlice()...)}
	}
	return []expr.Any{load, t.among(test, first.From().AsSlice(), first.To().AsSlice())}
}

func loadAddress(field ruleset.Field, ipv6 bool) expr.Any {
	load := &expr.Payload{DestRegister: reg, Base: expr.PayloadBaseNetworkHeader, Offset: 12, Len: 4}
	destination := expr.CtKey(unix.NFT_CT_DST_IP)
	if ipv6 {
		load.Offset = 8
		load.Len = 16
		destination = unix.NFT_CT_DST_IP6
	}
	switch field {
	case ruleset.OriginalTo:
		return conntrack(destination)
	case ruleset.TranslatedFrom:
		return &expr.Ct{Key: destination, Register: reg, Direction: replyDirection}
	case ruleset.To:
		load.Offset += load.Len
	default:
	}
	return load
}

func (t *table) encodeSpans(test ruleset.Test, size int) expr.Any {
	return t.among(test, network(test.Spans[0].From, size), network(test.Spans[0].To, size))
}

// among looks the register up in the test's set, or if it has none, compares it with its one range.
func (t *table) among(test ruleset.Test, from, to []byte) expr.Any {
	if s := t.setOf(test); s != nil {
		return &expr.Lookup{SourceRegister: reg, SetName: s.name, Invert: test.Not}
	}
	if bytes.Equal(from, to) {
		return compare(test.Not, from...)
	}
	return &expr.Range{Op: operator(test.Not), Register: reg, FromData: from, ToData: to}
}

// encodeOwner turns the ID round for a range, which the kernel compares byte by byte.
func (t *table) encodeOwner(key expr.MetaKey, test ruleset.Test) []expr.Any {
	if span := test.Spans[0]; span.From == span.To {
		return []expr.Any{meta(key), compare(false, native(span.From)...)}
	}
	return []expr.Any{meta(key), toNetworkOrder(4), t.encodeSpans(test, 4)}
}

func encodeMarkTest(load expr.Any, test ruleset.Test) []expr.Any {
	exprs := []expr.Any{load}
	mark := test.Marks[0]
	if mark.Mask != math.MaxUint32 {
		exprs = append(exprs, bitwise(native(mark.Mask), native(0)))
	}
	return append(exprs, compare(test.Not, native(mark.Value)...))
}

// interfaceName gives the bytes to compare: all of a name, or a pattern's prefix.
func interfaceName(pattern string) []byte {
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		return []byte(prefix)
	}
	return append([]byte(pattern), make([]byte, unix.IFNAMSIZ-len(pattern))...)
}

func meta(key expr.MetaKey) expr.Any { return &expr.Meta{Key: key, Register: reg} }

func conntrack(key expr.CtKey) expr.Any { return &expr.Ct{Key: key, Register: reg} }

func transport(offset, size uint32) expr.Any {
	return &expr.Payload{DestRegister: reg, Base: expr.PayloadBaseTransportHeader, Offset: offset, Len: size}
}

func immediate(register uint32, data []byte) expr.Any {
	return &expr.Immediate{Register: register, Data: data}
}

func bitwise(mask, xor []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: reg, DestRegister: reg, Len: uint32(len(mask)), Mask: mask, Xor: xor}
}

func anyBit(load expr.Any, bits uint32) []expr.Any {
	return []expr.Any{load, bitwise(native(bits), native(0)), compare(true, native(0)...)}
}

func toNetworkOrder(size uint32) expr.Any {
	return &expr.Byteorder{SourceRegister: reg, DestRegister: reg, Op: expr.ByteorderHton, Len: size, Size: size}
}

func compare(not bool, data ...byte) expr.Any {
	return &expr.Cmp{Op: operator(not), Register: reg, Data: data}
}

func operator(not bool) expr.CmpOp {
	if not {
		return expr.CmpOpNeq
	}
	return expr.CmpOpEq
}

func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func network(n uint32, size int) []byte { return binary.BigEndian.AppendUint32(nil, n)[4-size:] }
