// Package dns reads the DNS packets that wait in the queue, over UDP and TCP, and says what becomes of each. All of
// its input comes from outside or from an untrusted app. It makes no system calls.
package dns

import (
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/dns/dnsmessage"
)

// maxChain is more CNAMEs than any resolver follows.
const maxChain = 16

// Answer is what a reply says of the addresses of one name, in one family.
type Answer struct {
	// Names are the question's, and then those of its chain of CNAMEs.
	Names []string
	IPv6  bool
	// Addresses are those of the last name. With none, the answer says that there are none.
	Addresses []netip.Addr
	TTL       time.Duration
	// Partial says that the reply was cut short, so it does not say which addresses the name lacks.
	Partial bool
}

type record struct {
	owner string
	addr  netip.Addr
	ttl   uint32
}

// ParseAnswer reads a reply to a question about addresses. It reports false for any other message.
func ParseAnswer(message []byte) (Answer, bool) {
	var parser dnsmessage.Parser
	header, question, ok := start(&parser, message)
	settled := header.RCode == dnsmessage.RCodeSuccess || header.RCode == dnsmessage.RCodeNameError
	asksForAddresses := question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeAAAA
	if !ok || !header.Response || !settled || !asksForAddresses || question.Class != dnsmessage.ClassINET {
		return Answer{}, false
	}
	aliases, records, whole := readRecords(&parser, question.Type)
	answer := Answer{Names: []string{text(question.Name)}, IPv6: question.Type == dnsmessage.TypeAAAA, Partial: header.Truncated || !whole}
	last := answer.Names[0]
	for target := aliases[last]; target != ""; target = aliases[last] {
		if len(answer.Names) > maxChain || slices.Contains(answer.Names, target) {
			return Answer{}, false
		}
		answer.Names = append(answer.Names, target)
		last = target
	}
	for _, r := range records {
		if r.owner == last && header.RCode == dnsmessage.RCodeSuccess {
			answer.Addresses = append(answer.Addresses, r.addr)
			answer.TTL = max(answer.TTL, time.Duration(r.ttl)*time.Second)
		}
	}
	return answer, true
}

// start reads a standard message up to the end of its one question.
func start(parser *dnsmessage.Parser, message []byte) (header dnsmessage.Header, question dnsmessage.Question, ok bool) {
	header, err := parser.Start(message)
	if err == nil {
		question, err = parser.Question()
	}
	ok = err == nil && header.OpCode == 0 && parser.SkipQuestion() == dnsmessage.ErrSectionDone //nolint:errorlint // the library returns it bare
	return header, question, ok
}

// readRecords reads the answer section as far as it is whole.
func readRecords(parser *dnsmessage.Parser, asked dnsmessage.Type) (aliases map[string]string, records []record, whole bool) {
	for {
		header, err := parser.AnswerHeader()
		if err != nil {
			return aliases, records, err == dnsmessage.ErrSectionDone //nolint:errorlint // as above
		}
		switch {
		case header.Class != dnsmessage.ClassINET || header.Type != asked && header.Type != dnsmessage.TypeCNAME:
			err = parser.SkipAnswer()
		case header.Type == dnsmessage.TypeCNAME:
			var body dnsmessage.CNAMEResource
			body, err = parser.CNAMEResource()
			if aliases == nil {
				aliases = map[string]string{}
			}
			if err == nil && len(aliases) < 4*maxChain { // a pointer of two bytes can stand for a name of hundreds
				aliases[text(header.Name)] = text(body.CNAME)
			}
		default:
			var addr netip.Addr
			if addr, err = readAddress(parser, asked); err == nil {
				records = append(records, record{text(header.Name), addr, header.TTL})
			}
		}
		if err != nil {
			return aliases, records, false
		}
	}
}

func readAddress(parser *dnsmessage.Parser, kind dnsmessage.Type) (netip.Addr, error) {
	if kind == dnsmessage.TypeA {
		body, err := parser.AResource()
		return netip.AddrFrom4(body.A), err
	}
	body, err := parser.AAAAResource()
	return netip.AddrFrom16(body.AAAA).Unmap(), err
}

// text gives a name in lower case, with no final dot. Any byte that a host name cannot have is written as \DDD, as in
// a zone file, so a name is safe wherever it is printed. The library refuses a dot inside a label.
func text(name dnsmessage.Name) string {
	written := make([]byte, 0, 64)
	for _, b := range name.Data[:max(name.Length, 1)-1] {
		switch {
		case 'A' <= b && b <= 'Z':
			written = append(written, b+'a'-'A')
		case 'a' <= b && b <= 'z', '0' <= b && b <= '9', b == '-', b == '_', b == '.':
			written = append(written, b)
		default:
			written = fmt.Appendf(written, `\%03d`, b)
		}
	}
	if len(written) == 0 {
		return "."
	}
	return string(written)
}

// query is a plain question.
type query struct {
	header   dnsmessage.Header
	question dnsmessage.Question
}

// parseQuery reports false for what could carry more than a question: a reply, an update, or records of its own.
func parseQuery(message []byte) (query, bool) {
	var parser dnsmessage.Parser
	header, question, ok := start(&parser, message)
	//nolint:errorlint // as above
	bare := ok && parser.SkipAnswer() == dnsmessage.ErrSectionDone && parser.SkipAuthority() == dnsmessage.ErrSectionDone
	return query{header, question}, bare && !header.Response
}

// noSuchName answers with NXDOMAIN, after which a resolver tries its next search domain. On REFUSED, musl gives up.
func (q query) noSuchName() []byte {
	reply := dnsmessage.Message{
		Header: dnsmessage.Header{
			ID: q.header.ID, Response: true, RecursionDesired: q.header.RecursionDesired, RecursionAvailable: true, RCode: dnsmessage.RCodeNameError,
		},
		Questions: []dnsmessage.Question{q.question},
	}
	packed, _ := reply.Pack() // what was parsed can be packed
	return packed
}
