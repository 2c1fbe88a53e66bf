package nfnetlink

import (
	"slices"

	"github.com/pkg/errors"
	"golang.org/x/sys/unix"
)

// Conn is a socket to nf_tables, which takes changes in transactions.
type Conn struct {
	*Socket
	// BatchLimit is the most bytes that one transaction can hold.
	BatchLimit int
	// Confined says that the limit could not be lifted, as in a user namespace.
	// Other programs then have the node's default, which may be lower still.
	Confined bool
	// Commits counts the transactions that this process, or a child, has made.
	Commits uint32
}

// Dial opens a connection in the calling thread's network namespace, and makes sure that nf_tables answers on it.
func Dial() (*Conn, error) {
	socket, err := Open()
	if err != nil {
		return nil, explain(err)
	}
	c := &Conn{Socket: socket}
	err = c.raiseBatchLimit()
	if err == nil {
		_, err = c.Generation()
	}
	if err != nil {
		_ = c.Close()
		return nil, explain(err)
	}
	return c, nil
}

// quietPortID is that of the one connection in a namespace whose changes Events passes over.
const quietPortID = 0x70706c62

// DialQuietly opens a connection whose changes wake no subscriber of ours. It does not ask whether there is nf_tables.
func DialQuietly() (*Conn, error) {
	socket, err := open(quietPortID)
	if errors.Is(err, unix.EADDRINUSE) { // any app can take the number, and gains only needless comparisons
		socket, err = Open()
	}
	if err != nil {
		return nil, err
	}
	c := &Conn{Socket: socket}
	if err := c.raiseBatchLimit(); err != nil {
		_ = c.Close()
		return nil, err
	}
	return c, nil
}

// raiseBatchLimit enlarges the send buffer, since a transaction is one datagram.
func (c *Conn) raiseBatchLimit() error {
	const wanted = 64 << 20 // a limit, not an allocation
	err := c.control(func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, wanted) })
	c.Confined = err != nil
	if c.Confined {
		_ = c.conn.SetWriteBuffer(wanted) // the kernel grants what it may
	}
	size, err := c.conn.WriteBuffer()
	c.BatchLimit = size - 1024
	return cause(err)
}

func explain(err error) error {
	if errors.Is(err, unix.EPERM) {
		return errors.Wrap(err, "changing the firewall needs root, or the capability NET_ADMIN")
	}
	return errors.Wrap(err, "this kernel or sandbox has no nf_tables (on a node, `modprobe nf_tables` loads it)")
}

// Generation gives the number that every transaction in the namespace raises by one.
func (c *Conn) Generation() (generation uint32, err error) {
	err = c.Get(Request(unix.NFT_MSG_GETGEN, 0, unix.NFPROTO_UNSPEC), func(r Reply) {
		generation = uint32(r.Attrs.Number(unix.NFTA_GEN_ID))
	})
	return generation, err
}

// Fits reports whether one transaction can hold all the messages.
func (c *Conn) Fits(messages []Message) bool { return c.fitting(messages) == len(messages) }

func (c *Conn) fitting(messages []Message) int {
	size := 0
	for i, m := range messages {
		size += unix.NLMSG_HDRLEN + len(m.Data)
		if size > c.BatchLimit && i > 0 {
			return i
		}
	}
	return len(messages)
}

// Commit sends messages in as few transactions as will hold them.
func (c *Conn) Commit(messages []Message) error {
	for len(messages) > 0 {
		count := c.fitting(messages)
		if err := c.transaction(messages[:count]); err != nil {
			return err
		}
		c.Commits++
		messages = messages[count:]
	}
	return nil
}

// transaction asks for no acknowledgements. The kernel works through a batch
// before the send returns, so if no error waits by then, there was none.
func (c *Conn) transaction(messages []Message) error {
	begin := newMessage(unix.NFNL_MSG_BATCH_BEGIN, 0, unix.NFPROTO_UNSPEC, unix.NFNL_SUBSYS_NFTABLES, nil)
	end := newMessage(unix.NFNL_MSG_BATCH_END, 0, unix.NFPROTO_UNSPEC, unix.NFNL_SUBSYS_NFTABLES, nil)
	if _, err := c.conn.SendMessages(slices.Concat([]Message{begin}, messages, []Message{end})); err != nil {
		return cause(err)
	}
	return c.drainErrors()
}

// AwaitPackets returns when no packet can still be in a chain that a past
// transaction took out of use, so that emptying the chain affects none.
func AwaitPackets() {
	// This barrier waits for an RCU grace period. Where it is not allowed, a packet
	// would have to stall for as long as the next transaction takes to be harmed.
	const global = 1
	_, _, _ = unix.Syscall(unix.SYS_MEMBARRIER, global, 0, 0)
}
