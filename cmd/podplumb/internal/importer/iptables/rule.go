package iptables

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/cmd/podplumb/internal/importer/remark"
	"github.com/podplumb/podplumb/internal/lang/matchset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// rule is a rule in a chain. The fields from boxes on come from read.
type rule struct {
	words  []string
	target string
	at     remark.Place
	// waits is Cleanup.Waits when it was added.
	waits int
	// key caches canonical.
	key string

	// boxes is the packets that it matches: none for a rule that is left out.
	boxes   []matchset.Box
	comment string
	// A rule has an action, or leaves its chain, or goes to another.
	action  action
	returns bool
	jump    *chain
	isGoto  bool

	// members are the rules that this one was joined from, if it was.
	members []*rule

	// accounted says that the rule is in the profile, or that a remark says why not.
	accounted bool
	// lost says that the profile lacks its effect, or a part of it.
	lost bool
}

// action is what a rule does. It is of one kind: a verdict, NAT, marking, clamping or tracking.
type action struct {
	verdict profile.Verdict
	nat     profile.NATAction
	target  profile.Target
	// mark is also that of tproxy.
	mark          profile.Mark
	save, restore profile.MarkBits
	clamp         profile.Clamp
	tracking      tracking
	// hosts limits a verdict to these destinations.
	hosts hostList
}

func (a action) marks() bool {
	return a.nat == "" && (a.mark != profile.Mark{} || a.save|a.restore != 0)
}

func (a action) proxies() bool { return a.nat == profile.NATTProxy }

func (a action) tracks() bool { return a.tracking != tracking{} }

// tracking is what a rule of the raw table tells connection tracking.
type tracking struct {
	untracked, inZone bool
	zone              uint16
}

// sideEffects are the targets that neither decide nor change a packet.
var sideEffects = []string{"LOG", "NFLOG", "ULOG", "TRACE", "AUDIT"}

// modules are the matches whose options are known. Each other one is refused by its name.
var modules = strings.Fields("tcp udp sctp icmp icmp6 icmpv6 multiport owner mark connmark socket state conntrack comment addrtype policy iprange set")

// reader reads one rule.
type reader struct {
	*Tables
	*rule
	chain *chain
	// settings holds the options that belong to the target.
	settings map[string]string
	flags    string // the TCP flags that it asks for
	ports    []profile.PortRange
	differs  []string

	matchesSocket bool
	// negated and module are those of the option at hand.
	negated bool
	module  string
	// hosts are the rule's destination. namesOnly passes over its addresses, and alsoNames says that its names were passed over.
	hosts                hostList
	namesOnly, alsoNames bool
}

// read works out what a rule means. It has to wait for the end of the script, when its ipsets are filled.
func (t *Tables) read(c *chain, r *rule, namesOnly bool) (alsoNames bool) {
	if r.accounted {
		return false
	}
	rd := reader{Tables: t, rule: r, chain: c, settings: map[string]string{}, namesOnly: namesOnly}
	err := rd.read(splitOptions(r.words))
	r.action.hosts = rd.hosts
	switch {
	case rd.target == "":
		t.log.Add(remark.Unneeded, r.at, "it has no target, so it only counts packets")
	case slices.Contains(sideEffects, rd.target):
		t.log.Add(remark.Differs, r.at, "a profile does not log: `podplumb denied` lists what it denies, and `podplumb status` counts each rule's packets")
	case err != nil:
		t.log.Add(remark.LeftOut, r.at, "%v%s", err, consequence(c.table, rd.target))
	default:
		for _, difference := range rd.differs {
			t.log.Add(remark.Differs, r.at, "%s", difference)
		}
		return rd.alsoNames
	}
	r.boxes = nil
	r.accounted = true
	r.lost = true
	return false
}

func (r *reader) read(options []option) error {
	r.boxes = []matchset.Box{matchset.All(r.chain.family)}
	var first error
	for _, o := range options {
		first = cmp.Or(first, r.option(o))
	}
	// The match policy asks for IPsec unless it says otherwise.
	isNamed := func(name string) func(option) bool { return func(o option) bool { return o.name == name } }
	if slices.ContainsFunc(options, isNamed("--dir")) && !slices.ContainsFunc(options, isNamed("--pol")) {
		r.narrow(false, profile.Conditions{IPsec: new(true)})
	}
	if r.matchesSocket && !slices.ContainsFunc(options, isNamed("--transparent")) {
		r.differs = append(r.differs, "socket now matches only the packets of a transparent socket")
	}
	if first != nil {
		return first
	}
	if err := r.readTarget(); err != nil {
		return err
	}
	if len(r.settings) > 0 {
		return errors.Errorf("a profile has nothing like %s", slices.Min(slices.Collect(maps.Keys(r.settings))))
	}
	return r.readFlags()
}

func (r *reader) option(o option) error {
	value := strings.Join(o.values, " ")
	r.negated = o.negated
	switch o.name {
	case "--jump", "--goto":
		r.isGoto = o.name == "--goto"
	case "--match":
		r.module = strings.ToLower(value)
		if !slices.Contains(modules, r.module) {
			return errors.Errorf("a profile has nothing like the match %s", value)
		}
		if r.module == "socket" {
			r.matchesSocket = true
			r.narrow(false, profile.Conditions{Socket: new(true)})
		}
	case "--comment":
		r.comment = value
	case "--set-counters", "--transparent":
	case "--dir":
		if r.chain.name == "FORWARD" {
			r.differs = append(r.differs, "in the forward filter, ipsec asks about both directions")
		}
	case "--syn", "--tcp-flags":
		r.flags = cmp.Or(strings.ToUpper(value), "SYN")
		if o.negated {
			r.flags = "! " + r.flags
		}
	default:
		alternatives, err := r.condition(o.name, value)
		if alternatives == nil && err == nil {
			r.settings[o.name] = value
			return nil
		}
		if err == nil {
			r.narrow(o.negated, alternatives...)
		}
		return err
	}
	return nil
}

// narrow keeps the packets that meet one of some conditions, or with negated none of them.
func (r *reader) narrow(negated bool, alternatives ...profile.Conditions) {
	var union []matchset.Box
	for _, c := range alternatives {
		if negated {
			r.boxes = matchset.Intersect(r.boxes, matchset.Of(profile.Match{Not: &c}, r.chain.family))
		} else {
			union = append(union, matchset.Of(profile.Match{Conditions: c}, r.chain.family)...)
		}
	}
	if !negated {
		r.boxes = matchset.Intersect(r.boxes, union)
	}
}

// readFlags takes the two uses of TCP flags that a profile has other words for.
func (r *reader) readFlags() error {
	mask, set, _ := strings.Cut(r.flags, " ")
	opens := r.flags == "SYN" || set == "SYN" && strings.Contains(mask, "ACK") && strings.Contains(mask, "SYN")
	isSYN := set == "SYN" && strings.Contains(mask, "SYN") && mask != "!"
	switch clamps := r.action.clamp != (profile.Clamp{}); {
	case r.flags == "" || opens && r.chain.table == "nat" || clamps && isSYN && !opens:
	case opens && clamps:
		r.differs = append(r.differs, "the answering SYN is now clamped too")
	case opens:
		r.differs = append(r.differs, "a profile has no TCP flags, so this is now \"state: [new]\"")
		r.narrow(false, profile.Conditions{State: []profile.State{profile.StateNew}})
	default:
		return errors.New("a profile does not match TCP flags")
	}
	return nil
}
