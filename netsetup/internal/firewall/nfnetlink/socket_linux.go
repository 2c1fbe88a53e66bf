package nfnetlink

import (
	"cmp"
	"syscall"

	"github.com/mdlayher/netlink"
	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Message is a request to netfilter.
type Message = netlink.Message

// Reply is one object of netfilter's answer.
type Reply struct {
	Family uint8
	Attrs  Attrs
}

// nfgenSize is the size of struct nfgenmsg, which comes ahead of the attributes: a family, a version and a resource.
const nfgenSize = 4

// Request makes a message to nf_tables. Its kind is an NFT_MSG_… constant.
func Request(kind, flags uint16, family uint8, attrs ...Attr) Message {
	return newMessage(unix.NFNL_SUBSYS_NFTABLES<<8|kind, flags, family, 0, attrs)
}

// ConntrackRequest makes a message to conntrack. Its kind is an IPCTNL_MSG_… constant.
func ConntrackRequest(kind, flags uint16, family uint8, attrs ...Attr) Message {
	return newMessage(unix.NFNL_SUBSYS_CTNETLINK<<8|kind, flags, family, 0, attrs)
}

// IPSetRequest makes a message to ipset. Its kind is an IPSET_CMD_… constant.
func IPSetRequest(kind, flags uint16, attrs ...Attr) Message {
	return newMessage(unix.NFNL_SUBSYS_IPSET<<8|kind, flags, unix.NFPROTO_IPV4, 0, attrs)
}

func newMessage(kind, flags uint16, family uint8, resource uint16, attrs []Attr) Message {
	return Message{
		Header: netlink.Header{Type: netlink.HeaderType(kind), Flags: netlink.Request | netlink.HeaderFlags(flags)},
		Data:   append([]byte{family, unix.NFNETLINK_V0, byte(resource >> 8), byte(resource)}, Encode(attrs...)...),
	}
}

// Socket reaches netfilter in the network namespace of the thread that opened it.
type Socket struct {
	conn *netlink.Conn
	// widened says that the kernel knows to send large datagrams.
	widened bool
}

// Open opens a socket.
func Open() (*Socket, error) { return open(0) }

// open takes the port ID of the socket, or with 0 lets the kernel choose.
func open(portID uint32) (*Socket, error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, &netlink.Config{PID: portID})
	if err != nil {
		return nil, cause(err)
	}
	s := &Socket{conn: conn}
	// The library does not check who sent a message. Once connected, the socket takes none but the kernel's.
	err = s.control(func(fd int) error { return unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) })
	if err != nil {
		_ = s.Close()
		return nil, err
	}
	_ = conn.SetOption(netlink.CapAcknowledge, true) // errors need not repeat the request
	return s, nil
}

// Close takes some milliseconds if anything was deleted, while the kernel frees it.
func (s *Socket) Close() error { return cause(s.conn.Close()) }

// Get asks for one object, or with NLM_F_DUMP for many.
func (s *Socket) Get(request Message, each func(Reply)) error {
	if _, err := s.conn.Send(request); err != nil {
		return cause(err)
	}
	s.widen()
	for reply, err := range s.conn.ReceiveIter() {
		if err != nil {
			return cause(err)
		}
		if reply.Header.Type >= unix.NLMSG_MIN_TYPE && len(reply.Data) >= nfgenSize {
			each(Reply{Family: reply.Data[0], Attrs: Decode(reply.Data[nfgenSize:])})
		}
	}
	return nil
}

// widen has the kernel fill a dump's datagrams up to 32 KiB, as it does once a read has offered that much. A long
// set then takes fewer reads, and no idle socket keeps a buffer.
func (s *Socket) widen() {
	if !s.widened {
		s.widened = s.control(func(fd int) error {
			_, _, err := unix.Recvfrom(fd, make([]byte, 32<<10), unix.MSG_PEEK|unix.MSG_DONTWAIT)
			return err
		}) == nil
	}
}

// Execute sends a change outside a transaction, and waits for its outcome.
func (s *Socket) Execute(request Message) error {
	request.Header.Flags |= netlink.Acknowledge
	_, err := s.conn.Execute(request)
	return cause(err)
}

// SendAll sends changes outside a transaction, and gives the first error.
func (s *Socket) SendAll(requests []Message) error {
	for _, request := range requests {
		if _, err := s.conn.Send(request); err != nil {
			return cause(err)
		}
	}
	return s.drainErrors()
}

// drainErrors reads all that waits, so that the next request gets its own answer, and gives the first error.
func (s *Socket) drainErrors() error {
	var first, overflow error
	for {
		readable, err := s.readable()
		if err != nil || !readable {
			return cmp.Or(first, overflow, err)
		}
		_, err = s.conn.Receive()
		if errors.Is(err, unix.ENOBUFS) { // more errors than the socket holds
			overflow = cause(err)
		} else {
			first = cmp.Or(first, cause(err))
		}
	}
}

// readable reports whether a receive would return at once.
func (s *Socket) readable() (bool, error) {
	var ready int
	err := s.control(func(fd int) (err error) {
		for {
			ready, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
			if !errors.Is(err, unix.EINTR) {
				return err
			}
		}
	})
	return ready > 0, err
}

// control makes a system call that the library has no method for.
func (s *Socket) control(call func(fd int) error) error { return control(s.conn, call) }

func control(socket syscall.Conn, call func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return cause(err)
	}
	var callErr error
	if err := raw.Control(func(fd uintptr) { callErr = call(int(fd)) }); err != nil {
		return cause(err)
	}
	return cause(callErr)
}

// cause keeps the kernel's reason. The library's "netlink receive:" ahead of it tells a user nothing.
func cause(err error) error {
	if errno := unix.Errno(0); errors.As(err, &errno) {
		return errors.WithStack(errno)
	}
	return errors.WithStack(err)
}
