package firewall

import (
	"context"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/netsetup/internal/ruleset"
	"github.com/podplumb/podplumb/netsetup/profile"
)

var errNoBackend = errors.New("this build has no firewall backend")

// Firewall is one namespace's packet filter. Its methods may be called from any goroutine.
type Firewall struct{}

// Open picks a backend, and writes nothing.
func Open(context.Context, Options) (*Firewall, error) { return nil, errNoBackend }

// Backend is nftables, iptables-nft or iptables-legacy, and the reason for it.
func (*Firewall) Backend() (profile.FirewallMode, string) { return "", "" }

// Apply puts rules in force, in place of any earlier ones of ours.
func (*Firewall) Apply(context.Context, *ruleset.Ruleset) (Applied, error) {
	return Applied{}, errNoBackend
}

// Compare holds the kernel against rules, and writes nothing.
func (*Firewall) Compare(context.Context, *ruleset.Ruleset) (Report, error) {
	return Report{}, errNoBackend
}

// Watch signals when someone else may have changed the rules, until ctx ends.
func (*Firewall) Watch(context.Context) (<-chan struct{}, error) { return nil, errNoBackend }

// Close leaves the rules in force.
func (*Firewall) Close() error { return errNoBackend }

// Remove takes our rules out of every backend.
func Remove(context.Context, Options) error { return errNoBackend }
