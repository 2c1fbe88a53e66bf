package nft

import (
	"bytes"
	"slices"

	"github.com/google/nftables/userdata"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/netsetup/internal/firewall/chains"
	"github.com/podplumb/podplumb/netsetup/internal/firewall/nfnetlink"
)

// actual is our table as the kernel has it.
type actual struct {
	exists  bool
	dormant bool
	chains  map[string]*actualChain
	sets    map[string]*actualSet
}

type actualChain struct {
	hook   hook // zero in a regular chain
	policy uint32
	rules  []actualRule
	counts chains.Counts
}

type actualRule struct {
	exprs   []expression
	comment string
}

// expression is one step of a rule, such as "cmp", with its parameters.
type expression struct {
	name string
	data nfnetlink.Attrs
}

func decodeExpressions(list []byte) []expression {
	elements := nfnetlink.Decode(list)
	exprs := make([]expression, len(elements))
	for i, element := range elements {
		attrs := nfnetlink.Decode(element.Data)
		exprs[i] = expression{name: attrs.Text(unix.NFTA_EXPR_NAME), data: attrs.Nested(unix.NFTA_EXPR_DATA)}
	}
	return exprs
}

// actualSet compares a set with the wanted one of its name, if there is one.
type actualSet struct {
	malformed      bool
	missing, extra int // bounds
}

// read tries again if a transaction came between its dumps. It gives up on that
// after a few times, so that a busy neighbour cannot starve it: a torn reading
// at worst causes a needless repair.
func (b *Backend) read(w *wanted) (*actual, error) {
	for attempt := 1; ; attempt++ {
		before, err := b.conn.Generation()
		if err != nil {
			return nil, err
		}
		a, readErr := b.readOnce(w)
		after, err := b.conn.Generation()
		if err != nil {
			return nil, err
		}
		if before == after || attempt == attempts {
			return a, errors.Wrap(readErr, "reading the nftables rules")
		}
	}
}

func (b *Backend) readOnce(w *wanted) (*actual, error) {
	a := &actual{chains: map[string]*actualChain{}, sets: map[string]*actualSet{}}
	err := b.conn.Get(message(unix.NFT_MSG_GETTABLE, 0), func(m nfnetlink.Reply) {
		a.exists = true
		a.dormant = m.Attrs.Number(unix.NFTA_TABLE_FLAGS)&unix.NFT_TABLE_F_DORMANT != 0
	})
	if errors.Is(err, unix.ENOENT) {
		return a, nil
	}
	if err == nil {
		err = b.dump(unix.NFT_MSG_GETCHAIN, a.addChain)
	}
	if err == nil {
		err = b.dump(unix.NFT_MSG_GETRULE, a.addRule)
	}
	if err == nil {
		err = b.dump(unix.NFT_MSG_GETSET, func(attrs nfnetlink.Attrs) { a.addSet(w, attrs) })
	}
	for _, s := range w.sets {
		if got := a.sets[s.name]; err == nil && got != nil && !got.malformed && s.flags() == unix.NFT_SET_INTERVAL {
			err = b.readElements(s, got)
		}
	}
	return a, err
}

// dump filters by table itself, since the kernel does not for every kind of object.
func (b *Backend) dump(kind uint16, each func(nfnetlink.Attrs)) error {
	return b.conn.Get(message(kind, unix.NLM_F_DUMP), func(m nfnetlink.Reply) {
		if m.Attrs.Text(unix.NFTA_TABLE_NAME) == TableName {
			each(m.Attrs)
		}
	})
}

func (a *actual) addChain(attrs nfnetlink.Attrs) {
	const chainFlags, binding = 10, 4
	if attrs.Number(chainFlags)&binding != 0 {
		return // an anonymous chain comes and goes with its rule
	}
	name := attrs.Text(unix.NFTA_CHAIN_NAME)
	chain := &actualChain{policy: policyAccept, counts: chains.Counts{}}
	if h := attrs.Nested(unix.NFTA_CHAIN_HOOK); h != nil {
		chain.policy = uint32(attrs.Number(unix.NFTA_CHAIN_POLICY))
		chain.hook = hook{name, attrs.Text(unix.NFTA_CHAIN_TYPE), hookPoint(h.Number(unix.NFTA_HOOK_HOOKNUM)), int32(h.Number(unix.NFTA_HOOK_PRIORITY))}
	}
	a.chains[name] = chain
}

func (a *actual) addRule(attrs nfnetlink.Attrs) {
	chain := a.chains[attrs.Text(unix.NFTA_RULE_CHAIN)]
	if chain == nil {
		return
	}
	r := actualRule{exprs: decodeExpressions(attrs.Bytes(unix.NFTA_RULE_EXPRESSIONS)), comment: comment(attrs.Bytes(unix.NFTA_RULE_USERDATA))}
	chain.rules = append(chain.rules, r)
	for _, e := range r.exprs {
		if e.name == "counter" {
			chain.counts.Add(r.comment, chains.Count{Packets: e.data.Number(unix.NFTA_COUNTER_PACKETS), Bytes: e.data.Number(unix.NFTA_COUNTER_BYTES)})
		}
	}
}

// comment reads a rule's notes, which may be anyone's bytes.
func comment(notes []byte) string {
	if len(notes) < 2 || userdata.Type(notes[0]) != userdata.TypeComment {
		return ""
	}
	text, _, _ := bytes.Cut(notes[2:], []byte{0})
	return string(text)
}

func (a *actual) addSet(w *wanted, attrs nfnetlink.Attrs) {
	flags := attrs.Number(unix.NFTA_SET_FLAGS)
	if flags&unix.NFT_SET_ANONYMOUS != 0 {
		return
	}
	name := attrs.Text(unix.NFTA_SET_NAME)
	got := &actualSet{}
	if s := w.setByName[name]; s != nil {
		_, size := s.key()
		got.malformed = flags != uint64(s.flags()) || attrs.Number(unix.NFTA_SET_KEY_LEN) != uint64(size)
	}
	a.sets[name] = got
}

func (b *Backend) readElements(s *set, got *actualSet) error {
	bounds := s.bounds()
	got.missing = len(bounds)
	return eachElement(b.conn, s.name, func(element bound) {
		switch {
		case hasBound(bounds, element):
			got.missing--
		case element.end && len(element.key) > 0 && allZero(element.key): // nft adds this one, which means nothing
		default:
			got.extra++
		}
	})
}

// sameRule compares what we would send with what the kernel dumped.
func sameRule(want rule, got actualRule) bool {
	same := func(exprs []byte) bool {
		return exprs != nil && slices.EqualFunc(decodeExpressions(exprs), got.exprs, sameExpr)
	}
	return want.comment == got.comment && (same(want.exprs) || same(want.compatExprs))
}

func sameExpr(want, got expression) bool {
	switch {
	case want.name != got.name:
		return false
	case want.name == "counter":
		return true
	case want.name == "dynset": // the kernel adds the state of the counter that it copies
		return want.data.Text(unix.NFTA_DYNSET_SET_NAME) == got.data.Text(unix.NFTA_DYNSET_SET_NAME)
	case want.name == "nat": // the kernel adds a flag that says that there is an address
		if flags := got.data.Bytes(unix.NFTA_NAT_FLAGS); len(flags) == 4 {
			flags[3] &^= unix.NF_NAT_RANGE_MAP_IPS
		}
	}
	return sameAttrs(want.data, got.data)
}

// sameAttrs ignores order, and takes an attribute that one side leaves out as zero.
func sameAttrs(want, got nfnetlink.Attrs) bool {
	for _, attr := range got {
		if want.Bytes(nfnetlink.Kind(attr)) == nil && !allZero(attr.Data) {
			return false
		}
	}
	for _, attr := range want {
		other := got.Bytes(nfnetlink.Kind(attr))
		same := bytes.Equal(attr.Data, other) || (other == nil && allZero(attr.Data)) ||
			(nfnetlink.IsNested(attr) && sameAttrs(nfnetlink.Decode(attr.Data), nfnetlink.Decode(other)))
		if !same {
			return false
		}
	}
	return true
}

func allZero(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }
