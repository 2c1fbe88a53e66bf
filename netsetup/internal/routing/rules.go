//go:build linux

package routing

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/podstatus"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Rule is a policy routing rule of one family.
type Rule struct {
	IPv6     bool
	Priority uint32
	From, To netip.Prefix // the zero Prefix, never a /0, matches every address
	In, Out  string
	Mark     profile.Mark
	Table    profile.Table
}

func (r Rule) String() string {
	family := "IPv4"
	if r.IPv6 {
		family = "IPv6"
	}
	words := []string{fmt.Sprintf("%s priority %d", family, r.Priority)}
	words = appendIf(words, r.From.IsValid(), "from", r.From.String())
	words = appendIf(words, r.To.IsValid(), "to", r.To.String())
	words = appendIf(words, r.In != "", "in", r.In)
	words = appendIf(words, r.Out != "", "out", r.Out)
	words = appendIf(words, r.Mark.Mask != 0, "mark", r.Mark.String())
	return strings.Join(append(words, "table", r.Table.String()), " ")
}

func appendIf(words []string, condition bool, more ...string) []string {
	if condition {
		return append(words, more...)
	}
	return words
}

func (r Rule) request() *netlink.Rule {
	rule := netlink.NewRule()
	rule.Protocol, rule.Family = Protocol, unix.AF_INET
	if r.IPv6 {
		rule.Family = unix.AF_INET6
	}
	rule.Priority, rule.Table = int(r.Priority), int(r.Table)
	rule.Src, rule.Dst = toIPNet(r.From), toIPNet(r.To)
	rule.IifName, rule.OifName = r.In, r.Out
	if r.Mark.Mask != 0 {
		rule.Mark, rule.Mask = r.Mark.Value, &r.Mark.Mask
	}
	return rule
}

func readRule(rule netlink.Rule) Rule {
	r := Rule{
		IPv6: rule.Family == unix.AF_INET6, Priority: uint32(rule.Priority), Table: profile.Table(rule.Table),
		From: toPrefix(rule.Src), To: toPrefix(rule.Dst), In: rule.IifName, Out: rule.OifName,
	}
	switch {
	case rule.Mask != nil:
		r.Mark = profile.Mark{Value: rule.Mark, Mask: *rule.Mask}
	case rule.Mark != 0:
		r.Mark = profile.Mark{Value: rule.Mark, Mask: math.MaxUint32}
	}
	return r
}

// rank is the place of a rule. Rules of one rank are tried in the order of their adding.
type rank struct {
	ipv6     bool
	priority uint32
}

func (r Rule) rank() rank { return rank{r.IPv6, r.Priority} }

func byRank(rules []Rule) map[rank][]Rule {
	ranks := map[rank][]Rule{}
	for _, rule := range rules {
		ranks[rule.rank()] = append(ranks[rule.rank()], rule)
	}
	return ranks
}

func compareRules(s *snapshot, rules []Rule) []podstatus.Item {
	var items []podstatus.Item
	wanted, actual := byRank(rules), byRank(s.rules)
	for _, rule := range rules {
		item := podstatus.Item{Kind: podstatus.RouteRule, Name: rule.String(), State: podstatus.InForce}
		want, have := wanted[rule.rank()], actual[rule.rank()]
		switch at := slices.Index(have, rule); {
		case at < 0:
			item.State = podstatus.Missing
		case len(want) == len(have) && want[at] != rule:
			item.State, item.Detail = podstatus.Changed, "it is out of order"
		}
		items = append(items, item)
	}
	for _, rule := range s.rules {
		if !slices.Contains(wanted[rule.rank()], rule) {
			items = append(items, podstatus.Item{Kind: podstatus.RouteRule, Name: rule.String(), State: podstatus.Stale})
		}
	}
	return items
}

func (r *Router) ensureRules(s *snapshot, rules []Rule) error {
	wanted := byRank(rules)
	// First add and then delete, which leaves no moment without a rule.
	edited := false
	for at, have := range byRank(s.rules) {
		if want := wanted[at]; len(want) > 0 && !slices.Equal(want, have) {
			edited = true
			if err := r.addRules(without(want, have)); err != nil && !errors.Is(err, unix.EEXIST) {
				return err
			}
			if err := r.deleteRules(without(have, want)); err != nil {
				return err
			}
		}
	}
	if edited {
		if err := r.refresh(s); err != nil {
			return err
		}
	}
	// That can leave a rank out of order, or wrong: when the kernel looks for a
	// rule, a field that is left out matches anything. Such a rank is built anew.
	actual := byRank(s.rules)
	for at, want := range wanted {
		if slices.Equal(want, actual[at]) {
			continue
		}
		if err := r.deleteRules(actual[at]); err != nil {
			return err
		}
		err := r.addRules(want)
		if errors.Is(err, unix.EEXIST) {
			return errors.Errorf("%v: the kernel takes it for another rule of the same priority, so give it a priority of its own", err)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Router) pruneRules(s *snapshot, rules []Rule) error {
	return r.deleteRules(without(s.rules, rules))
}

func (r *Router) addRules(rules []Rule) error {
	for _, rule := range rules {
		if err := r.handle.RuleAdd(rule.request()); err != nil {
			return errors.Wrapf(advise(err), "add the route rule %s", rule)
		}
	}
	return nil
}

func (r *Router) deleteRules(rules []Rule) error {
	for _, rule := range rules {
		if err := r.handle.RuleDel(rule.request()); err != nil && !errors.Is(err, unix.ENOENT) {
			return errors.Wrapf(advise(err), "delete the route rule %s", rule)
		}
	}
	return nil
}

// without returns the entries of list that are not in others.
func without[T comparable](list, others []T) []T {
	skip := make(map[T]bool, len(others))
	for _, entry := range others {
		skip[entry] = true
	}
	return slices.DeleteFunc(slices.Clone(list), func(entry T) bool { return skip[entry] })
}
