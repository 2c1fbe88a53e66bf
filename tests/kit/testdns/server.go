// Package testdns has a DNS server whose records a test sets, and a client that shows each reply as it is.
package testdns

import (
	"context"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/dns/dnsmessage"
)

// Zone is what some servers know, and what they have been asked. The zero value knows no name.
type Zone struct {
	mu        sync.Mutex
	addresses map[string][]netip.Addr
	aliases   map[string]string
	asked     []string
}

// Set gives a name these addresses, in place of those that it had.
func (z *Zone) Set(name string, addresses ...string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.addresses == nil {
		z.addresses = map[string][]netip.Addr{}
	}
	z.addresses[name] = []netip.Addr{}
	for _, address := range addresses {
		z.addresses[name] = append(z.addresses[name], netip.MustParseAddr(address))
	}
}

// Alias makes a name a CNAME.
func (z *Zone) Alias(name, target string) {
	z.mu.Lock()
	defer z.mu.Unlock()
	if z.aliases == nil {
		z.aliases = map[string]string{}
	}
	z.aliases[name] = target
}

// Asked lists the names in the queries so far, in lower case.
func (z *Zone) Asked() []string {
	z.mu.Lock()
	defer z.mu.Unlock()
	return slices.Clone(z.asked)
}

// Spelling gives a name in a domain whose address every Zone knows without being told.
func Spelling(addr netip.Addr, domain string) string {
	return "at-" + strings.NewReplacer(".", "-", ":", "_").Replace(addr.String()) + "." + domain
}

func spelled(name string) []netip.Addr {
	label, _, _ := strings.Cut(name, ".")
	text, ok := strings.CutPrefix(label, "at-")
	addr, err := netip.ParseAddr(strings.NewReplacer("-", ".", "_", ":").Replace(text))
	if !ok || err != nil {
		return nil
	}
	return []netip.Addr{addr}
}

// Answer gives the reply to a query for a name that has these addresses.
func Answer(query []byte, addresses ...string) []byte {
	var m dnsmessage.Message
	if err := m.Unpack(query); err != nil {
		panic(err)
	}
	var z Zone
	z.Set(plain(m.Questions[0].Name), addresses...)
	return z.answer(query, false)
}

func plain(name dnsmessage.Name) string {
	return strings.ToLower(strings.TrimSuffix(name.String(), "."))
}

// answer gives the reply to a query, or nil. Over UDP it is cut to the size that the query allows.
func (z *Zone) answer(query []byte, udp bool) []byte {
	var m dnsmessage.Message
	if m.Unpack(query) != nil || len(m.Questions) != 1 {
		return nil
	}
	limit := 512
	for _, extra := range m.Additionals {
		if extra.Header.Type == dnsmessage.TypeOPT {
			limit = max(limit, int(extra.Header.Class))
		}
	}
	m.Response = true
	m.RecursionAvailable = true
	m.Answers, m.RCode = z.records(m.Questions[0])
	reply, _ := m.Pack()
	if udp && len(reply) > limit {
		m.Truncated = true
		m.Answers = nil
		reply, _ = m.Pack()
	}
	return reply
}

func (z *Zone) records(q dnsmessage.Question) (records []dnsmessage.Resource, code dnsmessage.RCode) {
	z.mu.Lock()
	defer z.mu.Unlock()
	name := plain(q.Name)
	z.asked = append(z.asked, name)
	header := dnsmessage.ResourceHeader{Name: q.Name, Class: dnsmessage.ClassINET, TTL: 1}
	for z.aliases[name] != "" {
		name = z.aliases[name]
		target := dnsmessage.MustNewName(name + ".")
		records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.CNAMEResource{CNAME: target}})
		header.Name = target
	}
	addresses, known := z.addresses[name]
	if !known {
		addresses = spelled(name)
	}
	if addresses == nil {
		return records, dnsmessage.RCodeNameError
	}
	for _, addr := range addresses {
		switch {
		case addr.Is4() && q.Type == dnsmessage.TypeA:
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
		case addr.Is6() && q.Type == dnsmessage.TypeAAAA:
			records = append(records, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
		}
	}
	return records, dnsmessage.RCodeSuccess
}

// Serve answers over UDP and TCP at an address of the calling thread's network namespace, until ctx ends.
func (z *Zone) Serve(ctx context.Context, at netip.AddrPort) error {
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { udp.Close() })
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { tcp.Close() })
	go z.serveUDP(udp)
	go func() {
		for conn, err := tcp.Accept(); err == nil; conn, err = tcp.Accept() {
			go z.serveTCP(conn)
		}
	}()
	return nil
}

func (z *Zone) serveUDP(conn *net.UDPConn) {
	query := make([]byte, 1<<16)
	for {
		size, from, err := conn.ReadFromUDPAddrPort(query)
		if err != nil {
			return
		}
		if reply := z.answer(query[:size], true); reply != nil {
			_, _ = conn.WriteToUDPAddrPort(reply, from) // the client misses it
		}
	}
}

func (z *Zone) serveTCP(conn io.ReadWriteCloser) {
	defer conn.Close()
	for {
		query, err := readFramed(conn)
		if err == nil {
			_, err = conn.Write(Framed(z.answer(query, false)))
		}
		if err != nil {
			return
		}
	}
}
