//go:build linux

// Package routing makes the links, addresses, routes and route rules of the
// calling thread's network namespace match a Config, and touches nothing that
// belongs to another owner.
//
// A change has two halves. Ensure adds what is missing, and Restore can take
// that back. Prune removes what is stale, which for a link that an app holds
// open cannot be taken back, so it comes last.
package routing

import (
	"cmp"
	"slices"

	"github.com/pkg/errors"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/podplumb/podplumb/internal/logging"
	"github.com/podplumb/podplumb/internal/wire/podstatus"
)

// Protocol marks our routes and route rules: `ip route show proto 157`.
const Protocol = 157

// Config is what a namespace should have, with every variable resolved.
type Config struct {
	Links  []Link
	Routes []Route
	Rules  []Rule

	// read is set in a Config that was read from the kernel, to which nothing is to be added.
	read *derived
}

// derived is what the kernel holds beside a Config's own routes and rules.
type derived struct {
	guards map[destination]Route
	copies []Rule
}

// Empty reports whether the Config asks for nothing.
func (c Config) Empty() bool {
	return len(c.Links)+len(c.Routes)+len(c.Rules) == 0 && (c.read == nil || len(c.read.copies) == 0)
}

// Normalized drops the repeats that variables can cause, and refuses routes
// that would take each other's place for ever.
func (c Config) Normalized() (Config, error) {
	out := Config{Links: c.Links}
	for i, link := range c.Links {
		if _, twice := find(c.Links[:i], link.Name); twice {
			return c, errors.Errorf("the link %s is listed twice, once as $uplink: keep one", link.Name)
		}
	}
	slots := map[slot]Route{}
	for _, route := range c.Routes {
		if earlier, taken := slots[route.slot()]; !taken {
			slots[route.slot()] = route
			out.Routes = append(out.Routes, route)
		} else if earlier != route {
			return c, errors.Errorf("the routes %s and %s have the same destination: keep one, or give them different metrics", earlier, route)
		}
	}
	rules := map[Rule]bool{}
	for _, rule := range c.Rules {
		if !rules[rule.plain()] {
			rules[rule.plain()] = true
			out.Rules = append(out.Rules, rule)
		}
	}
	return out, nil
}

// Router changes one network namespace. It serves one apply or one repair, and
// lists the namespace again only after a change of its own.
type Router struct {
	Log logging.Logger

	handle *netlink.Handle
	ledger *Ledger
	seen   *snapshot
	raised []netlink.Link // other owners' links that were down
	// failures, unless nil, collects the errors of single things so that the rest get their turn.
	failures *[]error
}

// Open returns a Router for the calling thread's network namespace, which
// writes its changes into ledger.
func Open(ledger *Ledger) (*Router, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, errors.Wrap(err, "open a netlink socket")
	}
	return &Router{handle: handle, ledger: ledger}, nil
}

// Close releases the Router's socket.
func (r *Router) Close() { r.handle.Close() }

// Compare lists everything in c with its state, then what is stale. It writes nothing.
func (r *Router) Compare(c Config) ([]podstatus.Item, error) {
	s, err := r.look()
	if err != nil {
		return nil, err
	}
	l := s.layout(c)
	return slices.Concat(r.compareLinks(s, c.Links), compareRoutes(s, l), compareRules(s, l, c.Rules)), nil
}

// Current returns what is ours at this moment, as a Config that would restore it.
func (r *Router) Current() (Config, error) {
	s, err := r.look()
	if err != nil {
		return Config{}, err
	}
	c := Config{Links: r.currentLinks(s), Rules: s.rules, read: &derived{guards: map[destination]Route{}, copies: s.copies}}
	all := s.slots()
	for _, route := range s.routes {
		switch {
		case !route.ours:
		case route.stops() && slices.ContainsFunc(all[route.slot()], func(other kernelRoute) bool { return other.ours && !other.stops() }):
			c.read.guards[route.destination()] = route.Route
		default:
			route.MayWait = true
			c.Routes = append(c.Routes, route.Route)
		}
	}
	return c, nil
}

// Ensure adds or corrects whatever of c is not in force.
func (r *Router) Ensure(c Config) error {
	s, err := r.read()
	if err != nil {
		return err
	}
	// Rules come last, so that none ever sends packets to a table that is half filled.
	if err := r.ensureLinks(s, c.Links); err != nil {
		return err
	}
	l := s.layout(c)
	if err := r.ensureRoutes(s, l); err != nil {
		return err
	}
	if err := r.ensureAllCopies(l); err != nil {
		return err
	}
	return r.ensureRules(s, l.rules)
}

// Prune removes what is ours and not in c, and gives other owners' links their settings back.
func (r *Router) Prune(c Config) error {
	s, err := r.read()
	if err != nil {
		return err
	}
	l := s.layout(c)
	if err := r.ensureAllCopies(l); err != nil {
		return err
	}
	if err := r.deleteRules(without(s.rules, l.rules)); err != nil {
		return err
	}
	if err := r.pruneRoutes(s, l); err != nil {
		return err
	}
	pruned, err := r.pruneLinks(s, c.Links)
	if err != nil || !pruned {
		return err
	}
	// With an address the kernel drops the later ones of its subnet, and the routes through it.
	return r.Ensure(c)
}

// Repair is Ensure and Prune, but goes on past a thing that it cannot put right, and returns the first such error.
func (r *Router) Repair(c Config) error {
	var failures []error
	r.failures = &failures
	defer func() { r.failures = nil }()
	ensured := r.Ensure(c)
	pruned := r.Prune(c)
	return cmp.Or(append(failures, ensured, pruned)...)
}

// tolerate swallows the error of one thing during a Repair.
func (r *Router) tolerate(err error) error {
	if err == nil || r.failures == nil {
		return err
	}
	*r.failures = append(*r.failures, err)
	return nil
}

// Restore takes back what this Router has done since Current returned before.
func (r *Router) Restore(before Config) error {
	if err := r.Ensure(before); err != nil {
		return err
	}
	if err := r.Prune(before); err != nil {
		return err
	}
	for _, link := range r.raised {
		if err := r.handle.LinkSetDown(link); err != nil {
			return errors.Wrapf(err, "take the link %s down again", link.Attrs().Name)
		}
	}
	return nil
}

// advise adds the way out to the errors that any change can meet.
func advise(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errors.Errorf("%v: this needs the NET_ADMIN capability", err)
	}
	return err
}
