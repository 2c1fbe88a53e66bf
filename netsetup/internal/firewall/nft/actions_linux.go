package nft

import (
	"encoding/binary"
	"math"

	"github.com/google/nftables/expr"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var (
	storeMark     = &expr.Meta{Key: expr.MetaKeyMARK, Register: reg, SourceRegister: true}
	storeConnMark = &expr.Ct{Key: expr.CtKeyMARK, Register: reg, SourceRegister: true}
)

var verdicts = map[ruleset.Verb]expr.VerdictKind{
	ruleset.Pass: expr.VerdictReturn, ruleset.Drop: expr.VerdictDrop, chains.Jump: expr.VerdictJump, chains.Goto: expr.VerdictGoto,
}

func encodeAction(line chains.Line) []expr.Any {
	action := line.Action
	switch action.Verb {
	case ruleset.Pass, ruleset.Drop, chains.Jump, chains.Goto:
		return []expr.Any{&expr.Verdict{Kind: verdicts[action.Verb], Chain: line.Chain}}
	case ruleset.Reject:
		if line.Protocol() == profile.TCP {
			return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}
		}
		return []expr.Any{&expr.Reject{Type: unix.NFT_REJECT_ICMPX_UNREACH, Code: unix.NFT_REJECT_ICMPX_PORT_UNREACH}}
	case chains.CountIn:
		return encodeCount(line)
	case ruleset.Untrack:
		return []expr.Any{&expr.Notrack{}}
	case ruleset.Queue:
		return []expr.Any{&expr.Queue{Num: ruleset.QueueNumber}}
	case ruleset.QueueOrPass:
		return []expr.Any{&expr.Queue{Num: ruleset.QueueNumber, Flag: expr.QueueFlagBypass}}
	case ruleset.Masquerade:
		return []expr.Any{&expr.Masq{}}
	case ruleset.SetSource:
		return encodeNAT(expr.NATTypeSourceNAT, line)
	case ruleset.SetDest:
		return encodeNAT(expr.NATTypeDestNAT, line)
	case ruleset.Redirect:
		return []expr.Any{
			immediate(reg, network(uint32(action.Port), 2)),
			&expr.Redir{RegisterProtoMin: reg, RegisterProtoMax: reg, Flags: expr.NF_NAT_RANGE_PROTO_SPECIFIED},
		}
	case ruleset.SetMark, chains.Flip: // whose mask is empty
		return rewrite(meta(expr.MetaKeyMARK), action.Mark, storeMark)
	case ruleset.SetConnMark:
		return rewrite(conntrack(expr.CtKeyMARK), action.Mark, storeConnMark)
	case chains.RestoreMark:
		return []expr.Any{conntrack(expr.CtKeyMARK), storeMark}
	case chains.SaveMark:
		return []expr.Any{meta(expr.MetaKeyMARK), storeConnMark}
	case ruleset.SetZone:
		return []expr.Any{immediate(reg, binary.NativeEndian.AppendUint16(nil, action.Zone)), &expr.Ct{Key: expr.CtKeyZONE, Register: reg, SourceRegister: true}}
	case ruleset.MapSource:
		return encodeNetmap(expr.NATTypeSourceNAT, line)
	case ruleset.MapDest:
		return encodeNetmap(expr.NATTypeDestNAT, line)
	case ruleset.Proxy:
		return encodeProxy(line)
	case ruleset.ClampMSS:
		const maxseg = 2
		store := &expr.Exthdr{Op: expr.ExthdrOpTcpopt, Type: maxseg, Offset: 2, Len: 2, SourceRegister: reg}
		if action.Size == 0 {
			return []expr.Any{&expr.Rt{Register: reg, Key: expr.RtTCPMSS}, toNetworkOrder(2), store}
		}
		return []expr.Any{immediate(reg, network(uint32(action.Size), 2)), store}
	}
	panic("nftables has no expression for the verb " + action.Verb)
}

// encodeNAT spells out what the kernel would fill in, so that it reads back the same.
func encodeNAT(kind expr.NATType, line chains.Line) []expr.Any {
	var exprs []expr.Any
	nat := &expr.NAT{Type: kind, Family: unix.NFPROTO_INET}
	if line.Action.Addr.IsValid() {
		exprs = append(exprs, immediate(reg, line.Action.Addr.AsSlice()))
		nat = &expr.NAT{Type: kind, Family: uint32(nfproto[line.Family]), RegAddrMin: reg, RegAddrMax: reg}
	}
	if line.Action.Port != 0 {
		exprs = append(exprs, immediate(portReg, network(uint32(line.Action.Port), 2)))
		nat.RegProtoMin = portReg
		nat.RegProtoMax = portReg
		nat.Specified = true
	}
	return append(exprs, nat)
}

func encodeNetmap(kind expr.NATType, line chains.Line) []expr.Any {
	const lastReg = reg + 1
	to := netipx.RangeOfPrefix(line.Action.Range)
	return []expr.Any{
		immediate(reg, to.From().AsSlice()), immediate(lastReg, to.To().AsSlice()),
		&expr.NAT{Type: kind, Family: uint32(nfproto[line.Family]), RegAddrMin: reg, RegAddrMax: lastReg, Prefix: true},
	}
}

func encodeProxy(line chains.Line) (exprs []expr.Any) {
	action := line.Action
	proxy := &expr.TProxy{RegPort: reg}
	if action.Addr.IsValid() {
		exprs = append(exprs, immediate(reg, action.Addr.AsSlice()))
		proxy = &expr.TProxy{Family: nfproto[line.Family], RegAddr: reg, RegPort: portReg}
	}
	exprs = append(exprs, immediate(proxy.RegPort, network(uint32(action.Port), 2)), proxy)
	if action.Mark.Mask != 0 {
		exprs = append(exprs, rewrite(meta(expr.MetaKeyMARK), action.Mark, storeMark)...)
	}
	return append(exprs, &expr.Verdict{Kind: expr.VerdictAccept})
}

func rewrite(load expr.Any, mark profile.Mark, store expr.Any) []expr.Any {
	if mark.Mask == math.MaxUint32 {
		return []expr.Any{immediate(reg, native(mark.Value)), store}
	}
	return []expr.Any{load, bitwise(native(^mark.Mask), native(mark.Value)), store}
}
