package testdns

import (
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"time"

	"github.com/pkg/errors"
	"golang.org/x/net/dns/dnsmessage"
)

// Query gives a question about a name's addresses in one family. It allows a reply of 4,096 bytes over UDP.
func Query(name string, ipv6 bool) []byte {
	question := dnsmessage.Question{Name: dnsmessage.MustNewName(name + "."), Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}
	if ipv6 {
		question.Type = dnsmessage.TypeAAAA
	}
	edns := dnsmessage.Resource{Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName("."), Class: 4096}, Body: &dnsmessage.OPTResource{}}
	query := dnsmessage.Message{
		Header: dnsmessage.Header{ID: 7, RecursionDesired: true}, Questions: []dnsmessage.Question{question}, Additionals: []dnsmessage.Resource{edns},
	}
	packed, err := query.Pack()
	if err != nil {
		panic(err)
	}
	return packed
}

// Framed gives a message as TCP carries it.
func Framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...)
}

func readFramed(from io.Reader) ([]byte, error) {
	var size uint16
	if err := binary.Read(from, binary.BigEndian, &size); err != nil {
		return nil, errors.WithStack(err)
	}
	message := make([]byte, size)
	_, err := io.ReadFull(from, message)
	return message, errors.WithStack(err)
}

// Reply is what a server said.
type Reply struct {
	NoSuchName bool
	Addresses  []netip.Addr
}

// Ask sends a query once, over a UDP or TCP connection, and waits for the reply.
func Ask(conn net.Conn, query []byte, patience time.Duration) (Reply, error) {
	if _, tcp := conn.(*net.TCPConn); tcp {
		query = Framed(query)
	}
	if _, err := conn.Write(query); err != nil {
		return Reply{}, errors.WithStack(err)
	}
	return Receive(conn, patience)
}

// Receive waits for the next reply.
func Receive(conn net.Conn, patience time.Duration) (reply Reply, err error) {
	if err := conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return reply, errors.WithStack(err)
	}
	var packed []byte
	if _, tcp := conn.(*net.TCPConn); tcp {
		packed, err = readFramed(conn)
	} else {
		var buffer [4096]byte
		var size int
		size, err = conn.Read(buffer[:])
		packed = buffer[:size]
	}
	var m dnsmessage.Message
	if err == nil {
		err = m.Unpack(packed)
	}
	reply.NoSuchName = m.RCode == dnsmessage.RCodeNameError
	for _, record := range m.Answers {
		switch body := record.Body.(type) {
		case *dnsmessage.AResource:
			reply.Addresses = append(reply.Addresses, netip.AddrFrom4(body.A))
		case *dnsmessage.AAAAResource:
			reply.Addresses = append(reply.Addresses, netip.AddrFrom16(body.AAAA))
		}
	}
	return reply, errors.WithStack(err)
}
