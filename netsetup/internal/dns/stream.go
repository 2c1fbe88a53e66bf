package dns

import (
	"net/netip"
	"time"
)

// These bound the memory for DNS over TCP. A connection past them is reset, or if it only brings answers, passes unread.
const (
	maxStreams       = 256
	maxBufferedBytes = 1 << 20
	maxQueryBytes    = 4 << 10
	// streamIdle is longer than servers keep an idle connection.
	streamIdle = 2 * time.Minute
)

// direction is one way of a TCP connection.
type direction struct{ from, to netip.AddrPort }

// stream is how far one direction has been read.
type stream struct {
	next uint32
	// pending is the start of a message.
	pending []byte
	seen    time.Time
}

type streams struct {
	byDirection map[direction]*stream
	buffered    int
}

// open begins a stream at a SYN. It gives nil if there is no room.
func (s *streams) open(p packet, now time.Time) *stream {
	key := direction{p.from, p.to}
	s.close(key)
	if len(s.byDirection) >= maxStreams {
		for other, idle := range s.byDirection {
			if now.Sub(idle.seen) > streamIdle {
				s.close(other)
			}
		}
	}
	if len(s.byDirection) >= maxStreams {
		return nil
	}
	if s.byDirection == nil {
		s.byDirection = map[direction]*stream{}
	}
	s.byDirection[key] = &stream{next: p.seq + 1, seen: now}
	return s.byDirection[key]
}

func (s *streams) close(key direction) {
	if st := s.byDirection[key]; st != nil {
		s.buffered -= cap(st.pending)
		delete(s.byDirection, key)
	}
}

// unread gives the part of a segment that is new. inOrder is false if bytes ahead of it are missing.
func (st *stream) unread(p packet) (data []byte, inOrder bool) {
	first := p.seq
	if p.flags&syn != 0 { // which carries data under TCP Fast Open
		first++
	}
	known := int32(st.next - first)
	if known < 0 {
		return nil, len(p.payload) == 0
	}
	return p.payload[min(int(known), len(p.payload)):], true
}

// read takes the next bytes of a stream, and gives the messages that they complete. fits is false if the rest has no room.
func (s *streams) read(st *stream, data []byte, now time.Time) (messages [][]byte, fits bool) {
	s.buffered -= cap(st.pending)
	messages, rest := split(append(st.pending, data...))
	if len(messages) > 0 {
		rest = append([]byte(nil), rest...) // so that the messages' memory can go
	}
	st.pending = rest
	st.next += uint32(len(data))
	st.seen = now
	s.buffered += cap(st.pending)
	return messages, len(rest) == 0 || s.buffered <= maxBufferedBytes
}

// split takes whole messages off the start of data. Each has its length ahead of it.
func split(data []byte) (messages [][]byte, rest []byte) {
	for len(data) >= 2 && len(data) >= 2+int(order.Uint16(data)) {
		end := 2 + int(order.Uint16(data))
		messages = append(messages, data[2:end])
		data = data[end:]
	}
	return messages, data
}
