package nfnetlink

import (
	"encoding/binary"
	"math"
	"os"
	"syscall"
	"time"

	"github.com/mdlayher/netlink"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// The numbers of include/uapi/linux/netfilter/nfnetlink_queue.h.
const (
	queuePacket, queueVerdict, queueConfig = unix.NFNL_SUBSYS_QUEUE << 8, unix.NFNL_SUBSYS_QUEUE<<8 | 1, unix.NFNL_SUBSYS_QUEUE<<8 | 2

	configCommand, configParams, configMask, configFlags = 1, 2, 4, 5
	commandBind, copyPacket, flagConntrack               = 1, 2, 2

	attrPacketHeader, attrVerdictHeader, attrPayload, attrConntrack = 1, 2, 10, 11
)

// Queue reads the packets that rules have sent to a netfilter queue. It is a plain file, unlike the connection of a
// library for queues, so that it can be handed to another process without dropping what waits.
type Queue struct {
	file   *os.File
	number uint16
	buffer []byte
}

// Queued is a packet that waits for its verdict.
type Queued struct {
	id []byte
	// Outbound is false for a packet that has arrived.
	Outbound bool
	// Packet begins with its IP header.
	Packet []byte
	// Conntrack holds the attributes of its connection, if the kernel can tell them.
	Conntrack []byte
}

// BindQueue gives a socket that holds a queue of the calling thread's namespace, for NewQueue. The kernel splits a
// packet that stands for several before it is queued, so each datagram of UDP_SEGMENT gets a verdict of its own.
func BindQueue(number uint16) (*os.File, error) {
	s, err := Open()
	if err != nil {
		return nil, err
	}
	defer s.Close()
	configure := func(attrs ...Attr) error {
		if _, err := s.conn.Send(newMessage(queueConfig, 0, unix.NFPROTO_UNSPEC, number, attrs)); err != nil {
			return cause(err)
		}
		return s.waitingError()
	}
	const room = 2 << 20
	if s.control(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, room) }) != nil {
		_ = s.conn.SetReadBuffer(room) // the kernel grants what it may
	}
	_ = s.conn.SetOption(netlink.NoENOBUFS, true) // a packet that finds no room is dropped, and sent again
	bind := Bytes(configCommand, []byte{commandBind, 0, 0, 0})
	params := Bytes(configParams, append(binary.BigEndian.AppendUint32(nil, math.MaxUint16), copyPacket))
	err = configure(bind, params, Number(configMask, flagConntrack), Number(configFlags, flagConntrack))
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = configure(bind, params)
	}
	if err != nil {
		return nil, err
	}
	return duplicate(s.conn)
}

// waitingError gives the kernel's refusal of the last request, if there was one. An acknowledgement would not do: once
// the queue is bound, a packet can come ahead of it, and must stay where it is.
func (s *Socket) waitingError() error {
	var header [unix.NLMSG_HDRLEN]byte
	err := s.control(func(fd int) error {
		_, _, err := unix.Recvfrom(fd, header[:], unix.MSG_PEEK|unix.MSG_DONTWAIT)
		return err
	})
	if err != nil || binary.NativeEndian.Uint16(header[4:]) != unix.NLMSG_ERROR {
		return nil //nolint:nilerr // nothing waits
	}
	_, err = s.conn.Receive()
	return cause(err)
}

// NewQueue reads from a socket of BindQueue, which stays the caller's to close.
func NewQueue(socket *os.File, number uint16) (*Queue, error) {
	file, err := duplicate(socket)
	return &Queue{file: file, number: number, buffer: make([]byte, math.MaxUint16+4096)}, err
}

func duplicate(socket syscall.Conn) (file *os.File, _ error) {
	err := control(socket, func(fd int) error {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			file = os.NewFile(uintptr(copied), "netfilter queue")
		}
		return err
	})
	return file, err
}

// Next waits for a packet. After Interrupt it fails with os.ErrDeadlineExceeded.
func (q *Queue) Next() (Queued, error) {
	for {
		size, err := q.file.Read(q.buffer)
		if err != nil {
			return Queued{}, errors.WithStack(err)
		}
		// Any other message says that a verdict came for a packet that the kernel had dropped meanwhile.
		const attrsOffset, hookOffset = unix.NLMSG_HDRLEN + nfgenSize, 6
		if size < attrsOffset || binary.NativeEndian.Uint16(q.buffer[4:]) != queuePacket {
			continue
		}
		attrs := Decode(q.buffer[attrsOffset:size])
		if header := attrs.Bytes(attrPacketHeader); len(header) > hookOffset {
			return Queued{
				id: header[:4], Outbound: header[hookOffset] == unix.NF_INET_POST_ROUTING,
				Packet: attrs.Bytes(attrPayload), Conntrack: attrs.Bytes(attrConntrack),
			}, nil
		}
	}
}

// Decide lets a packet go on, or drops it.
func (q *Queue) Decide(packet Queued, accept bool) error {
	verdict := []byte{0, 0, 0, 0}
	if accept {
		verdict[3] = 1
	}
	message := newMessage(queueVerdict, 0, unix.NFPROTO_UNSPEC, q.number, []Attr{Bytes(attrVerdictHeader, append(verdict, packet.id...))})
	message.Header.Length = uint32(unix.NLMSG_HDRLEN + len(message.Data))
	data, err := message.MarshalBinary()
	if err == nil {
		_, err = q.file.Write(data)
	}
	return errors.WithStack(err)
}

// Interrupt ends Next, and leaves the packets that it has not read waiting.
func (q *Queue) Interrupt() { _ = q.file.SetReadDeadline(time.Now()) }

// Close drops the packets that wait, unless the socket is open elsewhere.
func (q *Queue) Close() error { return errors.WithStack(q.file.Close()) }
