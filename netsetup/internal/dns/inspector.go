package dns

import (
	"net/netip"
	"time"
)

// Inspector follows one namespace's DNS packets. It is not safe for concurrent use.
type Inspector struct {
	// Allows reports whether a query for a name may leave.
	Allows func(name string) bool
	// Learn is called with each answer, before its last packet goes on.
	Learn func(Answer)

	queries, answers streams
}

// Verdict is what becomes of a packet that is about to leave.
type Verdict struct {
	Accept bool
	// reply, unless its proto is zero, is what the sender gets in place of an answer.
	reply packet
}

// Reply gives the packet to send to the app, with its destination, or nil. asked is where the app sent the query before
// NAT, and may be zero.
func (v Verdict) Reply(asked netip.AddrPort) ([]byte, netip.Addr) {
	if v.reply.proto == 0 {
		return nil, netip.Addr{}
	}
	if asked.IsValid() {
		v.reply.from = asked
	}
	return v.reply.bytes(), v.reply.to.Addr()
}

// Outbound judges a packet to a DNS server. What cannot be read does not leave.
func (in *Inspector) Outbound(data []byte, now time.Time) Verdict {
	p, ok := parsePacket(data)
	if !ok {
		return Verdict{}
	}
	if p.proto == protoTCP {
		return in.outboundSegment(p, now)
	}
	q, ok := parseQuery(p.payload)
	switch {
	case !ok:
		return Verdict{}
	case in.Allows(text(q.question.Name)):
		return Verdict{Accept: true}
	}
	return Verdict{reply: p.reply(0, q.noSuchName())}
}

func (in *Inspector) outboundSegment(p packet, now time.Time) Verdict {
	key := direction{p.from, p.to}
	reset := Verdict{reply: p.reply(rst|ack, nil)}
	st := in.queries.byDirection[key]
	if p.flags&syn != 0 {
		st = in.queries.open(p, now)
	}
	if p.flags&rst != 0 {
		in.queries.close(key)
		in.answers.close(direction{p.to, p.from})
	}
	switch {
	case len(p.payload) == 0 && p.flags&fin != 0 && st != nil && st.next == p.seq:
		in.queries.close(key)
		return Verdict{Accept: true}
	case len(p.payload) == 0 && (st != nil || p.flags&syn == 0):
		return Verdict{Accept: true}
	case st == nil || p.flags&urg != 0: // the server would take an urgent byte out of the stream, and read another name
		in.queries.close(key)
		return reset
	}
	data, inOrder := st.unread(p)
	if !inOrder {
		return Verdict{} // it is sent again, after what is missing
	}
	messages, fits := in.queries.read(st, data, now)
	verdict := in.judge(p, messages)
	if verdict.Accept && (!fits || len(st.pending) > maxQueryBytes) {
		verdict = reset
	}
	if !verdict.Accept {
		in.queries.close(key)
	}
	return verdict
}

// judge passes a segment if each query that it completes may leave. Otherwise the connection cannot go on, since the
// server must not get these bytes. So the app gets the refused queries' answers and the connection's end.
func (in *Inspector) judge(p packet, messages [][]byte) Verdict {
	var refusals []byte
	for _, message := range messages {
		q, ok := parseQuery(message)
		if !ok {
			return Verdict{reply: p.reply(rst|ack, nil)}
		}
		if !in.Allows(text(q.question.Name)) && len(refusals) < maxQueryBytes {
			answer := q.noSuchName()
			refusals = append(order.AppendUint16(refusals, uint16(len(answer))), answer...)
		}
	}
	switch {
	case refusals == nil:
		return Verdict{Accept: true}
	case p.flags&syn != 0:
		return Verdict{reply: p.reply(rst|ack, nil)}
	}
	return Verdict{reply: p.reply(psh|ack|fin, refusals)}
}

// Inbound learns from a packet of a resolver, and reports whether it goes on. What cannot be read teaches nothing, and passes.
func (in *Inspector) Inbound(data []byte, now time.Time) (accept bool) {
	p, ok := parsePacket(data)
	if !ok {
		return true
	}
	messages := [][]byte{p.payload}
	accept = true
	if p.proto == protoTCP {
		messages, accept = in.inboundSegment(p, now)
	}
	for _, message := range messages {
		if answer, ok := ParseAnswer(message); ok {
			in.Learn(answer)
		}
	}
	return accept
}

func (in *Inspector) inboundSegment(p packet, now time.Time) (messages [][]byte, accept bool) {
	key := direction{p.from, p.to}
	st := in.answers.byDirection[key]
	if p.flags&syn != 0 {
		st = in.answers.open(p, now)
	}
	if p.flags&rst != 0 {
		in.answers.close(key)
		in.queries.close(direction{p.to, p.from})
		return nil, true
	}
	if st == nil {
		// The connection is older than this process. A segment of whole messages is not the middle of one.
		if messages, rest := split(p.payload); len(rest) == 0 {
			return messages, true
		}
		return nil, true
	}
	data, inOrder := st.unread(p)
	if !inOrder {
		return nil, false // the app must not get an address before the sets have it, and the segment is sent again
	}
	messages, fits := in.answers.read(st, data, now)
	if !fits || p.flags&fin != 0 && st.next == p.seq+uint32(len(p.payload)) {
		in.answers.close(key)
	}
	return messages, true
}
