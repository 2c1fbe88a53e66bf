//go:build linux

package converge

import (
	"slices"

	"github.com/pkg/errors"

	"github.com/podplumb/podplumb/internal/payload"
)

// mostFatal is more than the ways in which a pod's waiting edits are tried together and alone.
const mostFatal = 32

var errFatal = errors.New("the agent was killed twice while applying it, most likely at its memory limit: " +
	"make the profile smaller, or create the pod again, which sizes the limit for it")

// Remembered gives the sources that were last applied, and those of an update that did not finish.
func (n *Namespace) Remembered() (applied, interrupted []payload.Encoded) {
	return n.state.Sources, n.state.Next
}

// Announce records the sources that the next Apply will bring, or with nil, that none are coming.
// It refuses those that have had their LastTry.
func (n *Namespace) Announce(sources []payload.Encoded) error {
	coming := revisions(sources)
	if slices.ContainsFunc(n.state.Fatal, func(fatal []payload.Revision) bool { return slices.Equal(fatal, coming) }) {
		return errFatal
	}
	n.state.Next = sources
	return n.save()
}

// LastTry calls apply with the update that did not finish. If the process does not survive that either, the update is
// never begun again: an agent that dies over and over repairs nothing, and keeps its pod from being ready.
func (n *Namespace) LastTry(apply func([]payload.Encoded) error) error {
	sources, earlier := n.state.Next, n.state.Fatal
	n.state.Next, n.state.Fatal = nil, append(slices.Clip(earlier[max(0, len(earlier)+1-mostFatal):]), revisions(sources))
	if err := n.save(); err != nil {
		return err
	}
	err := apply(sources)
	n.state.Fatal = earlier
	if saveErr := n.save(); err == nil {
		err = saveErr
	}
	return err
}

func revisions(sources []payload.Encoded) []payload.Revision {
	all := make([]payload.Revision, len(sources))
	for i, source := range sources {
		all[i] = source.Revision
	}
	return all
}
