package nft

import (
	"encoding/binary"
	"slices"

	"github.com/google/nftables/expr"
	"github.com/google/nftables/userdata"
	"github.com/google/nftables/xt"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
)

// wanted is a table with its rules encoded.
type wanted struct {
	*table
	rules map[string][]rule // by chain
	// compat has each rule written in its other form, if it has one.
	compat bool
}

type rule struct {
	exprs []byte // the value of NFTA_RULE_EXPRESSIONS
	// compatExprs is set for a rule that queues. It has iptables' target, for a kernel without nft_queue.
	compatExprs []byte
	comment     string
}

func encode(rules *ruleset.Ruleset, salt string) (*wanted, error) {
	w := &wanted{table: newTable(rules, salt), rules: map[string][]rule{}}
	for _, chain := range w.chains {
		encoded := make([]rule, len(chain.Lines))
		for i, line := range chain.Lines {
			var err error
			if encoded[i], err = encodeRule(w.encodeLine(line), chains.Comment(line.Origin)); err != nil {
				return nil, errors.Wrapf(err, "encoding `%s`", chain.Text[i])
			}
		}
		w.rules[chain.Name] = encoded
		chain.Lines = nil
	}
	return w, nil
}

func encodeRule(exprs []expr.Any, comment string) (r rule, err error) {
	r.comment = comment
	if r.exprs, err = marshalAll(exprs); err != nil {
		return r, err
	}
	last := len(exprs) - 1
	if queue, ok := exprs[last].(*expr.Queue); ok {
		var info xt.Unknown // struct xt_NFQ_info_v3, padded
		for _, field := range []uint16{queue.Num, 1, uint16(queue.Flag), 0} {
			info = binary.NativeEndian.AppendUint16(info, field)
		}
		r.compatExprs, err = marshalAll(append(exprs[:last], &expr.Target{Name: "NFQUEUE", Rev: 3, Info: &info}))
	}
	return r, err
}

func marshalAll(exprs []expr.Any) ([]byte, error) {
	list := make([]nfnetlink.Attr, len(exprs))
	for i, e := range exprs {
		data, err := marshal(e)
		if err != nil {
			return nil, err
		}
		list[i] = nfnetlink.Bytes(unix.NFTA_LIST_ELEM|unix.NLA_F_NESTED, data)
	}
	return nfnetlink.Encode(list...), nil
}

// marshal writes a load from one of the connection's tuples itself: the library
// leaves out the direction for some keys, and gives it four bytes in place of one for the rest.
func marshal(e expr.Any) ([]byte, error) {
	ct, ok := e.(*expr.Ct)
	if !ok || !slices.Contains([]expr.CtKey{unix.NFT_CT_DST_IP, unix.NFT_CT_DST_IP6, expr.CtKeyPROTODST}, ct.Key) {
		return expr.Marshal(unix.NFPROTO_INET, e)
	}
	data := nfnetlink.Nested(unix.NFTA_EXPR_DATA,
		nfnetlink.Number(unix.NFTA_CT_KEY, uint32(ct.Key)),
		nfnetlink.Number(unix.NFTA_CT_DREG, ct.Register),
		nfnetlink.Bytes(unix.NFTA_CT_DIRECTION, []byte{byte(ct.Direction)}))
	return nfnetlink.Encode(nfnetlink.Text(unix.NFTA_EXPR_NAME, "ct"), data), nil
}

// message addresses our table, which every kind of object names in its first attribute.
func message(kind, flags uint16, attrs ...nfnetlink.Attr) nfnetlink.Message {
	table := nfnetlink.Text(unix.NFTA_TABLE_NAME, TableName)
	return nfnetlink.Request(kind, flags, unix.NFPROTO_INET, append([]nfnetlink.Attr{table}, attrs...)...)
}

// create fails if the object exists, so that of two racing writers one starts again.
const create = unix.NLM_F_CREATE | unix.NLM_F_EXCL

func addTable(flags uint16) nfnetlink.Message {
	return message(unix.NFT_MSG_NEWTABLE, flags, nfnetlink.Number(unix.NFTA_TABLE_FLAGS, 0))
}

func deleteTable() nfnetlink.Message { return message(unix.NFT_MSG_DELTABLE, 0) }

const policyAccept = uint32(expr.VerdictAccept)

func (w *wanted) addChain(name string) nfnetlink.Message {
	attrs := []nfnetlink.Attr{nfnetlink.Text(unix.NFTA_CHAIN_NAME, name)}
	if h, ok := w.hooks[name]; ok {
		attrs = append(attrs,
			nfnetlink.Text(unix.NFTA_CHAIN_TYPE, h.kind),
			nfnetlink.Number(unix.NFTA_CHAIN_POLICY, policyAccept),
			nfnetlink.Nested(unix.NFTA_CHAIN_HOOK,
				nfnetlink.Number(unix.NFTA_HOOK_HOOKNUM, uint32(h.point)),
				nfnetlink.Number(unix.NFTA_HOOK_PRIORITY, uint32(h.priority))))
	}
	return message(unix.NFT_MSG_NEWCHAIN, create, attrs...)
}

func resetPolicy(chain string) nfnetlink.Message {
	return message(unix.NFT_MSG_NEWCHAIN, 0, nfnetlink.Text(unix.NFTA_CHAIN_NAME, chain), nfnetlink.Number(unix.NFTA_CHAIN_POLICY, policyAccept))
}

func flushChain(name string) nfnetlink.Message {
	return message(unix.NFT_MSG_DELRULE, 0, nfnetlink.Text(unix.NFTA_RULE_CHAIN, name))
}

func deleteChain(name string) nfnetlink.Message {
	return message(unix.NFT_MSG_DELCHAIN, 0, nfnetlink.Text(unix.NFTA_CHAIN_NAME, name))
}

func (w *wanted) addRules(chain string) []nfnetlink.Message {
	messages := make([]nfnetlink.Message, len(w.rules[chain]))
	for i, r := range w.rules[chain] {
		if w.compat && r.compatExprs != nil {
			r.exprs = r.compatExprs
		}
		attrs := []nfnetlink.Attr{
			nfnetlink.Text(unix.NFTA_RULE_CHAIN, chain),
			nfnetlink.Bytes(unix.NFTA_RULE_EXPRESSIONS|unix.NLA_F_NESTED, r.exprs),
		}
		if r.comment != "" {
			attrs = append(attrs, nfnetlink.Bytes(unix.NFTA_RULE_USERDATA, userdata.AppendString(nil, userdata.TypeComment, r.comment)))
		}
		messages[i] = message(unix.NFT_MSG_NEWRULE, unix.NLM_F_CREATE|unix.NLM_F_APPEND, attrs...)
	}
	return messages
}
