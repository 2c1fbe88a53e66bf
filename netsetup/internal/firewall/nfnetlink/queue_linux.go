package nfnetlink

import (
	"encoding/binary"
	"math"
	"os"
	"sync/atomic"
	"syscall"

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

	nfDrop, nfAccept, verdictSize = 0, 1, 8
)

// Queue reads the packets that rules have sent to a netfilter queue. It is a plain file, unlike the connection of a
// library for queues, so that it can be handed to another process without dropping what waits.
type Queue struct {
	file   *os.File
	buffer []byte
	// verdict is a whole message, which ends with the verdict and the packet's ID.
	verdict     []byte
	interrupted atomic.Bool
}

// Queued is a packet that waits for its verdict. Its bytes last until the next call of Next.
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
	verdict := newMessage(queueVerdict, 0, unix.NFPROTO_UNSPEC, number, []Attr{Bytes(attrVerdictHeader, make([]byte, verdictSize))})
	return &Queue{file: file, verdict: marshal(verdict), buffer: make([]byte, math.MaxUint16+4096)}, err
}

// duplicate gives a blocking file, which Go's poller leaves alone. By way of the poller, each packet wakes a second thread.
func duplicate(socket syscall.Conn) (file *os.File, _ error) {
	err := control(socket, func(fd int) error {
		copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			err = unix.SetNonblock(copied, false)
			file = os.NewFile(uintptr(copied), "netfilter queue")
		}
		return err
	})
	return file, err
}

// Next waits for a packet. After Interrupt it fails with os.ErrDeadlineExceeded.
func (q *Queue) Next() (Queued, error) {
	for !q.interrupted.Load() {
		size, err := q.file.Read(q.buffer)
		if err != nil {
			return Queued{}, errors.WithStack(err)
		}
		// Any other message is Interrupt's, or says that a verdict came for a packet that the kernel had dropped meanwhile.
		const attrsOffset = unix.NLMSG_HDRLEN + nfgenSize
		if size < attrsOffset || binary.NativeEndian.Uint16(q.buffer[4:]) != queuePacket {
			continue
		}
		if packet := decodeQueued(q.buffer[attrsOffset:size]); packet.id != nil {
			return packet, nil
		}
	}
	return Queued{}, os.ErrDeadlineExceeded
}

// decodeQueued copies nothing, unlike Decode, since each look-up waits for it twice.
func decodeQueued(data []byte) (packet Queued) {
	const hookOffset = 6
	attrs, err := netlink.NewAttributeDecoder(data)
	for err == nil && attrs.Next() {
		attrs.Do(func(value []byte) error {
			switch kind := attrs.Type(); {
			case kind == attrPacketHeader && len(value) > hookOffset:
				packet.id = value[:4]
				packet.Outbound = value[hookOffset] == unix.NF_INET_POST_ROUTING
			case kind == attrPayload:
				packet.Packet = value
			case kind == attrConntrack:
				packet.Conntrack = value
			}
			return nil
		})
	}
	return packet
}

// Decide lets a packet go on, or drops it.
func (q *Queue) Decide(packet Queued, accept bool) error {
	header := q.verdict[len(q.verdict)-verdictSize:]
	header[3] = nfDrop
	if accept {
		header[3] = nfAccept
	}
	copy(header[4:], packet.id)
	_, err := q.file.Write(q.verdict)
	return errors.WithStack(err)
}

func marshal(message Message) []byte {
	message.Header.Length = uint32(unix.NLMSG_HDRLEN + len(message.Data))
	data, _ := message.MarshalBinary() // only a wrong length makes it fail
	return data
}

// Interrupt ends Next, and leaves the packets that it has not read waiting.
func (q *Queue) Interrupt() {
	q.interrupted.Store(true)
	// The acknowledgement wakes the reader. It is lost only if the socket is full, and then the reader is awake.
	_, _ = q.file.Write(marshal(newMessage(unix.NLMSG_NOOP, unix.NLM_F_ACK, unix.NFPROTO_UNSPEC, 0, nil)))
}

// Close drops the packets that wait, unless the socket is open elsewhere.
func (q *Queue) Close() error { return errors.WithStack(q.file.Close()) }
