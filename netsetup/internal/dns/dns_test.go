package dns

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/podplumb/podplumb/tests/kit/testdns"
)

var app, server = netip.MustParseAddrPort("10.0.0.2:4000"), netip.MustParseAddrPort("10.0.0.53:53")

// reply answers a question about IPv4 with records that are written "OWNER VALUE".
func reply(t testing.TB, question string, records ...string) []byte {
	t.Helper()
	m := dnsmessage.Message{
		Header:    dnsmessage.Header{Response: true},
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(question + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
	}
	for _, record := range records {
		owner, value, _ := strings.Cut(record, " ")
		r := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName(owner + "."), Class: dnsmessage.ClassINET, TTL: 30}}
		r.Body = &dnsmessage.CNAMEResource{CNAME: dnsmessage.MustNewName(value + ".")}
		if addr, err := netip.ParseAddr(value); err == nil {
			r.Body = &dnsmessage.AResource{A: addr.As4()}
		}
		m.Answers = append(m.Answers, r)
	}
	packed, err := m.Pack()
	if err != nil {
		t.Fatal(err)
	}
	return packed
}

func TestOnlyTheAddressesAtTheEndOfTheQuestionsChainAreRead(t *testing.T) {
	for want, message := range map[string][]byte{
		"[a.test] [192.0.2.1]":               reply(t, "A.test", "a.TEST 192.0.2.1", "other.test 192.0.2.2"),
		"[a.test b.test c.test] [192.0.2.3]": reply(t, "a.test", "c.test 192.0.2.3", "b.test c.test", "a.test b.test", "b.test 192.0.2.2"),
		"[a.test] []":                        reply(t, "a.test", "other.test a.test"),
		"[] []":                              reply(t, "a.test", "a.test b.test", "b.test a.test"),
		`[\027\0912j\010.test] []`:           reply(t, "\x1b[2J\n.test"),
	} {
		answer, _ := ParseAnswer(message)
		if got := fmt.Sprint(answer.Names, answer.Addresses); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func segment(from, to netip.AddrPort, seq uint32, flags byte, payload []byte) []byte {
	return packet{proto: protoTCP, from: from, to: to, seq: seq, flags: flags, payload: payload}.bytes()
}

// scramble cuts a stream into segments that overlap, come twice and come early, and sends until one is refused for good.
// It gives the bytes that the far end can read.
func scramble(random *rand.Rand, stream []byte, send func(seq uint32, flags byte, data []byte) (passed, ended bool)) []byte {
	first := -random.Uint32N(100) // so that the numbers wrap
	send(first-1, syn, nil)
	arrived := make([]bool, len(stream)+1)
	for {
		whole := slices.Index(arrived, false)
		if whole == len(stream) {
			return stream
		}
		from := min(max(0, whole+random.IntN(40)-20), len(stream))
		to := min(from+random.IntN(60), len(stream))
		passed, ended := send(first+uint32(from), ack, stream[from:to])
		if ended {
			return stream[:whole]
		}
		for i := from; passed && i < to; i++ {
			arrived[i] = true
		}
	}
}

func TestHoweverTCPCutsTheQueriesTheServerGetsNoWholeUnlistedOne(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		var stream []byte
		for range 5 {
			stream = append(stream, testdns.Framed(testdns.Query([]string{"listed.test", "secret.test"}[random.IntN(6)/5], false))...)
		}
		in := Inspector{Allows: func(name string) bool { return name == "listed.test" }}
		got := scramble(random, stream, func(seq uint32, flags byte, data []byte) (bool, bool) {
			verdict := in.Outbound(segment(app, server, seq, flags, data), time.Time{})
			return verdict.Accept, verdict.reply.proto != 0
		})
		messages, _ := split(got)
		if leaked := strings.Contains(string(slices.Concat(messages...)), "secret"); leaked || len(got) < len(stream) != strings.Contains(string(stream), "secret") {
			t.Fatalf("seed %d: of %q, the server got %q", seed, stream, got)
		}
	}
}

func TestHoweverTCPCutsTheAnswersEachIsLearnedOnce(t *testing.T) {
	for seed := range uint64(500) {
		var stream []byte
		var want, got []netip.Addr
		for i := range byte(5) {
			want = append(want, netip.AddrFrom4([4]byte{192, 0, 2, i}))
			stream = append(stream, testdns.Framed(reply(t, "a.test", "a.test "+want[i].String()))...)
		}
		in := Inspector{Learn: func(a Answer) { got = append(got, a.Addresses...) }}
		scramble(rand.New(rand.NewPCG(seed, 0)), stream, func(seq uint32, flags byte, data []byte) (bool, bool) {
			return in.Inbound(segment(server, app, seq, flags, data), time.Time{}), false
		})
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d: learned %v", seed, got)
		}
	}
}

func TestStreamsThatNeverEndTakeBoundedMemory(t *testing.T) {
	in := Inspector{Allows: func(string) bool { return true }}
	begun := append([]byte{0xff, 0xff}, make([]byte, 30_000)...)
	now := time.Now()
	for port := range uint16(4 * maxStreams) {
		from := netip.AddrPortFrom(app.Addr(), port)
		in.Outbound(segment(from, server, 0, syn, nil), now)
		in.Outbound(segment(from, server, 1, ack, begun[:maxQueryBytes/2]), now)
		in.Inbound(segment(server, from, 0, syn, nil), now)
		in.Inbound(segment(server, from, 1, ack, begun), now)
	}
	for _, s := range []streams{in.queries, in.answers} {
		if len(s.byDirection) > maxStreams || s.buffered > maxBufferedBytes || s.buffered == 0 {
			t.Errorf("%d streams hold %d bytes", len(s.byDirection), s.buffered)
		}
	}
	opening := segment(app, server, 0, syn, nil)
	if in.Outbound(opening, now).Accept || !in.Outbound(opening, now.Add(2*streamIdle)).Accept {
		t.Error("a new connection must be refused while the others are in use, and only then")
	}
}

func FuzzPackets(f *testing.F) {
	query, answer := testdns.Query("a.test", true), reply(f, "a.test", "a.test b.test", "b.test 192.0.2.1")
	v6 := netip.MustParseAddrPort("[fd00::1]:53")
	f.Add(packet{proto: protoUDP, from: app, to: server, payload: query}.bytes(), packet{proto: protoUDP, from: v6, to: v6, payload: answer}.bytes())
	f.Add(segment(app, server, 0, syn, nil), segment(app, server, 1, ack, testdns.Framed(query)))
	f.Add(segment(v6, v6, 0, syn, testdns.Framed(answer)[:9]), segment(v6, v6, 10, fin, testdns.Framed(answer)[9:]))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		isText := func(name string) {
			if strings.Trim(name, `abcdefghijklmnopqrstuvwxyz0123456789-_.\`) != "" || name == "" {
				t.Errorf("the name %q", name)
			}
		}
		in := Inspector{
			Allows: func(name string) bool { isText(name); return false },
			Learn:  func(a Answer) { isText(strings.Join(a.Names, "")) },
		}
		for _, data := range [][]byte{first, second} {
			in.Inbound(data, time.Time{})
			verdict := in.Outbound(data, time.Time{})
			if p, _ := parsePacket(data); verdict.Accept && p.proto != protoTCP {
				t.Error("a datagram left although no name is listed")
			}
			if own, _ := verdict.Reply(netip.AddrPort{}); own != nil {
				if _, ok := parsePacket(own); !ok {
					t.Errorf("our own reply is %x", own)
				}
			}
		}
	})
}
