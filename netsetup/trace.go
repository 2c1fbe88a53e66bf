package netsetup

import (
	"github.com/podplumb/podplumb/netsetup/internal/trace"
	"github.com/podplumb/podplumb/netsetup/profile"
)

// Packet is a packet to trace. Only Way, Proto and To must be given.
type Packet = trace.Packet

// Journey is what Trace finds. Its JSON form is that of `podplumb trace -o json`,
// and its String method gives the text form.
type Journey = trace.Journey

// Trace walks a packet through the marks, DNAT, filters and SNAT of the
// sources. It makes up an address for the pod and takes eth0 as the uplink, if
// it must, and says so. Other variables it needs only if they change the outcome.
func Trace(packet Packet, variables Variables, sources ...profile.Source) (*Journey, error) {
	plan, err := planOf(sources)
	if err != nil {
		return nil, err
	}
	journey, err := trace.Walk(plan, variables.facts(), variables.Learned, packet)
	return journey, missingVariable(err)
}

// BadPacketError is Trace's error for a packet that cannot exist.
type BadPacketError = trace.BadPacketError
